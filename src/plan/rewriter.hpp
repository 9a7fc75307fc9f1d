// Applying rules to a graph, in time linear in its size.
#pragma once

#include <deque>

#include "src/plan/term.hpp"

namespace keirin::detail {

/// Gives an equivalent of the term, or none. One of another type or shape is ignored. A rule adds
/// nodes and changes none, so a count of readers bears only on whether it pays.
using Rule = Term (*)(Term term);

class Rewriter {
 public:
  struct Facts {
    const Node* node = nullptr;  ///< Whose result it is, once the sweep has come to that.
    bool constant = false;
    std::optional<double> scalar = {};
    int readers = 0;  ///< Outputs, and nodes on which an output depends.
    int replacement = -1;
  };

  explicit Rewriter(const GraphData& graph);

  /// Goes through the nodes in order. The first rule that fires replaces a node's result, and the
  /// nodes that it adds meet the rules in turn. With `shares`, identical nodes become one.
  void sweep(std::span<const Rule> rules, bool shares);
  GraphData finish() &&;

  const TensorData& tensor(int index) const { return tensors_[index]; }
  const Facts& facts(int index) const { return facts_[index]; }
  bool has_read_side_output(const Node& node) const;
  Term add(const NodeKind& kind, std::vector<Edge> inputs, Type type, const Dims& dims);

 private:
  bool is_read(const Node& node) const;
  /// Returns the best equivalent of the node's result.
  int append(Node node);
  int first_identical(const Node& node);
  void replace(int tensor, int replacement);
  /// Passes the change on to the inputs of each node that it brings to life or leaves unread.
  void count_readers(int tensor, int change);

  std::vector<TensorData> tensors_;
  std::vector<Facts> facts_;
  std::deque<Node> nodes_;  ///< Rules hold on to nodes while they add others.
  // Of the sweep under way.
  std::span<const Rule> rules_;
  bool shares_ = false;
  std::unordered_map<std::string, int> result_by_key_;
};

}  // namespace keirin::detail
