// One pass from the outputs back. A node joins the piece that is the only reader of its result,
// or else starts a piece, which runs where that node stands in the graph.
//
// Steps in f32 fuse with any anchor. A typed step, which is one in integers or f64 or a conversion
// that rounds, fuses with other steps, with a contraction of integers and with an anchor in f64.
// Few engines of any other anchor could take it, and they would lose the steps before it too.
#include "src/lower/partition.hpp"

#include <limits>

#include "src/graph/queries.hpp"
#include "src/graph/types.hpp"
#include "src/lower/step_types.hpp"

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
  bool follows_rounding = false;  ///< That chain has a conversion before this tensor's node.
};

/// What the nodes of a piece so far ask of those that would join it.
struct Claims {
  int anchor = none;  ///< The operation that they come from, if a chain leads back to one.
  bool is_typed = false;
};

/// Kernels do in registers the steps that follow the anchor directly. So a step on the side, such
/// as dequantising a residual, waits until the anchor's chain needs it.
void put_anchors_chain_first(Piece& piece) {
  if (piece.anchor == nullptr || piece.pointwise.size() < 3) return;
  const auto reads = [](const Node* reader, const Node* node) {
    return std::ranges::count(reader->inputs, node->outputs[0].tensor, &Edge::tensor) > 0;
  };
  std::vector<const Node*> chain = {piece.anchor};
  std::vector<const Node*> waiting;
  const auto append = [&](const auto& self, const Node* node) -> void {
    for (const Edge& edge : node->inputs) {
      const auto side = std::ranges::find(waiting, edge.tensor,
                                          [](const Node* it) { return it->outputs[0].tensor; });
      if (side == waiting.end()) continue;
      const Node* const needed = *side;
      waiting.erase(side);
      self(self, needed);
    }
    piece.pointwise.push_back(node);
  };
  for (const Node* node : std::exchange(piece.pointwise, {})) {
    const bool follows =
        std::ranges::any_of(chain, [&](const Node* it) { return reads(node, it); });
    (follows ? chain : waiting).push_back(node);
    if (follows) append(append, node);
  }
}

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
    for (Piece& piece : pieces_) {
      std::ranges::reverse(piece.pointwise);
      put_anchors_chain_first(piece);
    }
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
      const bool constant = is_foldable(node.kind, result_of(node).dims) &&
                            std::ranges::all_of(node.inputs, [&](Edge edge) {
                              return usages_[edge.tensor].constant;
                            });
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
      Usage& usage = usages_[node.outputs[0].tensor];
      if (usage.constant || is_view(node.kind)) continue;
      if (std::holds_alternative<Operation>(node.kind)) {
        usage.anchor = result_of(node).producer;
        continue;
      }
      for (const Edge& edge : node.inputs) {
        const Usage& input = usages_[edge.tensor];
        if (input.edges != 1 || input.anchor <= usage.anchor) continue;
        if (!continues_chain(edge.tensor, node)) continue;
        const Node& previous = graph_.nodes[graph_.tensors[edge.tensor].producer];
        usage.anchor = input.anchor;
        usage.follows_rounding = input.follows_rounding || is_rounding(previous);
      }
    }
  }

  const TensorData& result_of(const Node& node) const {
    return graph_.tensors[node.outputs[0].tensor];
  }

  /// For a tensor that a chain leads to from an anchor.
  bool continues_chain(int tensor, const Node& next) const {
    const Node& node = graph_.nodes[graph_.tensors[tensor].producer];
    if (graph_.tensors[tensor].dims != result_of(next).dims || !can_be_step(node)) return false;
    return takes_typed_steps(usages_[tensor].anchor) ||
           (!is_typed(node, /*is_stored=*/false) && !is_typed(next, /*is_stored=*/true));
  }

  bool takes_typed_steps(int anchor) const {
    if (anchor == none) return true;
    const Node& node = graph_.nodes[anchor];
    if (result_of(node).type == f64) return true;
    return is_contraction(kind_of(std::get<Operation>(node.kind))) &&
           std::ranges::all_of(node.inputs, [&](Edge edge) {
             return is_quantization(edge.role) || is_integer(graph_.tensors[edge.tensor].type);
           });
  }

  /// Only the store rounds to a narrow float or packs 4-bit integers.
  bool can_be_step(const Node& node) const {
    const Type type = result_of(node).type;
    return !std::holds_alternative<Convert>(node.kind) ||
           (type == arithmetic_type(type) && bits_of(type) >= 8);
  }

  bool is_rounding(const Node& node) const {
    return std::holds_alternative<Convert>(node.kind) && is_typed(node, /*is_stored=*/false);
  }

  /// A conversion whose result `is_stored` is left to the store, unless it wraps.
  bool is_typed(const Node& node, bool is_stored) const {
    if (std::holds_alternative<Operation>(node.kind)) return false;
    if (std::holds_alternative<Formula>(node.kind)) return step_of(graph_, node).is_typed();
    const Type from = graph_.tensors[node.inputs[0].tensor].type;
    const Type to = result_of(node).type;
    return bits_of(from) > bits_of(f32) || (is_stored ? wraps(from, to) : to != f32);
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
    const bool joins =
        index >= 0 && can_join(node, pieces_[index], claims_[index]) && suits(node, claims_[index]);
    if (!joins) {
      index = static_cast<int>(pieces_.size());
      pieces_.push_back({.result = result, .constant = usage.constant});
      claims_.emplace_back();
    }
    if (claims_[index].anchor == none) claims_[index].anchor = usage.anchor;
    claims_[index].is_typed |= is_typed(node, /*is_stored=*/!joins);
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

  bool suits(const Node& node, const Claims& claims) const {
    const Usage& usage = usages_[node.outputs[0].tensor];
    // Where two anchors' chains meet, each keeps its own steps, such as its bias. If the one that
    // gives way was rounded, it stores that, which is narrower than what is computed from it.
    const bool is_rival =
        usage.anchor != none && claims.anchor != none && usage.anchor != claims.anchor;
    if (is_rival && !usage.follows_rounding) return false;
    const bool has_typed_steps = claims.is_typed || is_typed(node, /*is_stored=*/false);
    return !has_typed_steps ||
           takes_typed_steps(claims.anchor != none ? claims.anchor : usage.anchor);
  }

  /// Whether the node multiplies the scales of a contraction of integers, of which one is a single
  /// number, as after dynamic quantisation. The kernel does that once for each column.
  bool combines_scales(const Node& node, const Piece& piece, const Claims& claims) const {
    const auto multiplies = [&](const Node& it) {
      const auto* formula = std::get_if<Formula>(&it.kind);
      return formula != nullptr && formula->function == Function::mul && result_of(it).type == f32;
    };
    const auto is_single = [&](Edge edge) {
      return matches(graph_.tensors[edge.tensor].dims.product(), 1);
    };
    const auto applies_it = [&](const Node* reader) {
      return multiplies(*reader) &&
             std::ranges::count(reader->inputs, node.outputs[0].tensor, &Edge::tensor) > 0;
    };
    return claims.anchor != none && takes_typed_steps(claims.anchor) && multiplies(node) &&
           std::ranges::any_of(piece.pointwise, applies_it) &&
           std::ranges::any_of(node.inputs, is_single);
  }

  bool can_join(const Node& node, const Piece& piece, const Claims& claims) const {
    // What is constant is better computed once, and what is broadcast once for each of its values,
    // unless that is a conversion that the load does anyway, or a product of scales.
    if (usages_[node.outputs[0].tensor].constant != piece.constant) return false;
    const bool is_free = (std::holds_alternative<Convert>(node.kind) && !is_rounding(node)) ||
                         combines_scales(node, piece, claims);
    if (!is_free && result_of(node).dims != graph_.tensors[piece.result].dims) return false;
    if (!std::holds_alternative<Operation>(node.kind)) {
      return can_be_step(node) && steps_of(piece) < max_epilogue_steps;
    }
    // Joining delays the anchor, so its other outputs must not be needed any sooner.
    return piece.anchor == nullptr &&
           std::all_of(node.outputs.begin() + 1, node.outputs.end(), [&](Edge edge) {
             return usages_[edge.tensor].first_read > position_of(piece);
           });
  }

  /// At most. A last conversion that does not wrap is never a step.
  std::ptrdiff_t steps_of(const Piece& piece) const {
    const Node& last = *piece.pointwise.front();
    const bool is_store = std::holds_alternative<Convert>(last.kind) &&
                          !wraps(graph_.tensors[last.inputs[0].tensor].type, result_of(last).type);
    return std::ssize(piece.pointwise) - (is_store ? 1 : 0);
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
  std::vector<Claims> claims_;  ///< For each piece.
};

}  // namespace

Partition partition(const GraphData& graph) { return Partitioner(graph).run(); }

}  // namespace keirin::detail
