// One pass from the outputs back. A node joins the piece that is the only reader of its result,
// or else starts a piece, which runs where that node stands in the graph.
#include "src/plan/partition.hpp"

#include <limits>

#include "src/graph/queries.hpp"

namespace keirin::detail {
namespace {

constexpr int none = -1;
constexpr int never = std::numeric_limits<int>::max();

struct Usage {
  // What `reader` holds in place of a piece.
  static constexpr int unread = -1;
  static constexpr int stored = -2;

  int reader = unread;     ///< The one piece whose epilogue reads it, unless it must be stored.
  int first_read = never;  ///< The position of the first piece that reads it.
  bool constant = false;
  int edges = 0;      ///< How many times it is read, by outputs and by nodes that they need.
  int anchor = none;  ///< The latest operation from which a chain of sole readers leads to it.
};

class Partitioner {
 public:
  explicit Partitioner(const GraphData& graph) : graph_(graph), usages_(graph.tensors.size()) {}

  Partition run() && {
    find_constants();
    find_anchors();
    for (const TensorData& tensor : graph_.tensors) {
      if (tensor.kind == TensorKind::output) note_read(tensor.source, Usage::stored, never);
    }
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) visit(*node);

    std::ranges::reverse(pieces_);
    for (Piece& piece : pieces_) std::ranges::reverse(piece.pointwise);
    std::vector<bool> needed(usages_.size());
    for (std::size_t tensor = 0; tensor < needed.size(); ++tensor) {
      needed[tensor] = usages_[tensor].reader != Usage::unread;
    }
    return {std::move(pieces_), std::move(needed)};
  }

 private:
  void find_constants() {
    for (std::size_t tensor = 0; tensor < usages_.size(); ++tensor) {
      usages_[tensor].constant = graph_.tensors[tensor].kind == TensorKind::constant;
    }
    for (const Node& node : graph_.nodes) {
      const bool constant = std::ranges::all_of(
          node.inputs, [&](Edge edge) { return usages_[edge.tensor].constant; });
      for (const Edge& edge : node.outputs) usages_[edge.tensor].constant = constant;
    }
  }

  void find_anchors() {
    for (const TensorData& tensor : graph_.tensors) {
      if (tensor.kind == TensorKind::output) ++usages_[tensor.source].edges;
    }
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const auto is_read = [&](Edge edge) { return usages_[edge.tensor].edges > 0; };
      if (std::ranges::none_of(node->outputs, is_read)) continue;
      for (const Edge& edge : node->inputs) ++usages_[edge.tensor].edges;
    }
    for (const Node& node : graph_.nodes) {
      const TensorData& result = graph_.tensors[node.outputs[0].tensor];
      Usage& usage = usages_[node.outputs[0].tensor];
      if (usage.constant || is_view(node.kind)) continue;
      if (std::holds_alternative<Operation>(node.kind)) usage.anchor = result.producer;
      for (const Edge& edge : node.inputs) {
        if (usages_[edge.tensor].edges == 1 && continues_chain(edge.tensor, result)) {
          usage.anchor = std::max(usage.anchor, usages_[edge.tensor].anchor);
        }
      }
    }
  }

  bool continues_chain(int tensor, const TensorData& next) const {
    const TensorData& value = graph_.tensors[tensor];
    if (value.producer < 0 || value.dims != next.dims) return false;
    const Node& node = graph_.nodes[value.producer];
    return !std::holds_alternative<Convert>(node.kind) || is_free_conversion(node, next);
  }

  /// An epilogue cannot round, except to the type that it computes in.
  bool is_free_conversion(const Node& node, const TensorData& result) const {
    const Type from = graph_.tensors[node.inputs[0].tensor].type;
    const Type to = graph_.tensors[node.outputs[0].tensor].type;
    return to == f64 ? result.type == f64 : to == f32 && bits_of(from) <= bits_of(f32);
  }

  void visit(const Node& node) {
    const auto is_unread = [&](Edge edge) { return usages_[edge.tensor].reader == Usage::unread; };
    if (std::ranges::all_of(node.outputs, is_unread)) return;
    const int result = node.outputs[0].tensor;
    const Usage usage = usages_[result];
    if (is_view(node.kind)) {
      return note_read(node.inputs[0].tensor, Usage::stored, usage.first_read);
    }

    int index = usage.reader;
    if (index < 0 || !can_join(node, pieces_[index]) || has_rival_anchor(usage, index)) {
      index = static_cast<int>(pieces_.size());
      pieces_.push_back({.result = result, .constant = usage.constant});
      claimed_anchors_.push_back(none);
    }
    if (usage.anchor != none) claimed_anchors_[index] = usage.anchor;
    Piece& piece = pieces_[index];
    const bool is_anchor = std::holds_alternative<Operation>(node.kind);
    if (is_anchor) {
      piece.anchor = &node;
    } else {
      piece.pointwise.push_back(&node);
    }
    for (const Edge& edge : node.inputs) {
      note_read(edge.tensor, is_anchor ? Usage::stored : index, position_of(piece));
    }
  }

  /// Where two anchors' chains meet, each keeps its own steps, such as its bias.
  bool has_rival_anchor(const Usage& usage, int piece) const {
    const int claimed = claimed_anchors_[piece];
    return usage.anchor != none && claimed != none && usage.anchor != claimed;
  }

  bool can_join(const Node& node, const Piece& piece) const {
    const TensorData& value = graph_.tensors[node.outputs[0].tensor];
    const TensorData& result = graph_.tensors[piece.result];
    // What is constant is better computed once, and what is broadcast once for each of its values.
    if (usages_[node.outputs[0].tensor].constant != piece.constant) return false;
    if (std::holds_alternative<Convert>(node.kind)) return is_free_conversion(node, result);
    if (value.dims != result.dims) return false;
    if (std::holds_alternative<Formula>(node.kind)) return steps_of(piece) < max_epilogue_steps;
    // Joining delays the anchor, so its other outputs must not be needed any sooner.
    return piece.anchor == nullptr &&
           std::all_of(node.outputs.begin() + 1, node.outputs.end(), [&](Edge edge) {
             return usages_[edge.tensor].first_read > position_of(piece);
           });
  }

  static std::ptrdiff_t steps_of(const Piece& piece) {
    return std::ranges::count_if(piece.pointwise, [](const Node* node) {
      return std::holds_alternative<Formula>(node->kind);
    });
  }

  int position_of(const Piece& piece) const { return graph_.tensors[piece.result].producer; }

  void note_read(int tensor, int reader, int position) {
    Usage& usage = usages_[tensor];
    usage.reader = usage.reader == Usage::unread || usage.reader == reader ? reader : Usage::stored;
    usage.first_read = std::min(usage.first_read, position);
  }

  const GraphData& graph_;
  std::vector<Usage> usages_;
  std::vector<Piece> pieces_;
  std::vector<int> claimed_anchors_;  ///< For each piece, the one that its nodes so far lead to.
};

}  // namespace

Partition partition(const GraphData& graph) { return Partitioner(graph).run(); }

}  // namespace keirin::detail
