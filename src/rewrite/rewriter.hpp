// Applying rules to a graph, in time linear in its size.
#pragma once

#include <deque>
#include <memory_resource>

#include "src/rewrite/term.hpp"

namespace keirin::detail {

struct Rule {
  /// Gives an equivalent of the term, or none. One of another type or shape is ignored. It adds
  /// nodes and changes none, so a count of readers bears only on whether it pays.
  Term (*apply)(Term term);
  unsigned kinds;  ///< A bit for each alternative of NodeKind on which it is tried.

  bool concerns(const Node& node) const { return ((kinds >> node.kind.index()) & 1) != 0; }
};

/// The rule that tries `apply` on nodes of these kinds.
template <class... Kinds>
constexpr Rule on(Term (*apply)(Term)) {
  return {apply, ((1U << NodeKind(Kinds{}).index()) | ...)};
}

class Rewriter {
 public:
  struct Facts {
    const Node* node = nullptr;  ///< Whose result it is, once the sweep has come to that.
    bool constant = false;
    std::optional<double> scalar = {};
    int readers = 0;       ///< Outputs, and nodes on which an output depends.
    int replacement = -1;  ///< The tensor that its readers take instead.
  };

  /// Twins are nodes of one kind with the same inputs. Shared ones are computed once.
  enum class Twins : std::uint8_t { kept, shared };

  explicit Rewriter(const GraphData& graph);

  /// Goes through the nodes in order. The first rule that fires replaces a node's result, and the
  /// nodes that it adds meet the rules in turn.
  void sweep(std::span<const Rule> rules, Twins twins = Twins::kept);
  GraphData finish() &&;

  const TensorData& tensor(int index) const { return tensors_[index]; }
  const Facts& facts(int index) const { return facts_[index]; }
  bool has_read_side_output(const Node& node) const;
  Term add(const NodeKind& kind, std::vector<Edge> inputs, Type type, const Shape& dims);

 private:
  bool is_read(const Node& node) const;
  /// Returns the best equivalent of the node's result.
  int append(Node& node);
  /// A rule that does not fire leaves no guard.
  Term apply(const Rule& rule, Term term);
  int first_identical(const Node& node);
  void replace(int tensor, int replacement);
  /// Passes the change on to the inputs of each node that it brings to life or leaves unread.
  void count_readers(int tensor, int change);

  std::shared_ptr<Symbols> symbols_;
  std::vector<TensorData> tensors_;
  std::vector<Facts> facts_;
  std::pmr::monotonic_buffer_resource arena_;
  /// Nodes are large, and rules hold on to them while they add others, so they never move.
  std::pmr::deque<Node> storage_;
  std::vector<Node*> nodes_;
  // Of the sweep under way.
  std::span<const Rule> rules_;
  Twins twins_ = Twins::kept;
  std::string key_;
  std::pmr::unordered_map<std::pmr::string, int> result_by_key_{&arena_};
};

}  // namespace keirin::detail
