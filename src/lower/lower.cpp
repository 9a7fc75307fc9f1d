#include "src/lower/lower.hpp"

#include "src/graph/definition.hpp"
#include "src/graph/strides.hpp"
#include "src/lower/aliasing.hpp"
#include "src/lower/partition.hpp"
#include "src/lower/placement.hpp"
#include "src/lower/step_types.hpp"

namespace keirin::detail {
namespace {

/// The input whose layout a result follows. Of several in one role, as in a concat, one that is
/// constant or broadcast has no layout to follow.
const Operand& leading_input(const Problem& problem) {
  const Operand& first = problem.operands.front();
  const auto leads = std::ranges::find_if(problem.operands, [&](const Operand& part) {
    return part.role == first.role && !has_repeats(part.spec) && part.access != Access::constant;
  });
  return leads == problem.operands.end() ? first : *leads;
}

/// For each tensor, the strides under which a later reshape of its transposition needs no copy.
std::vector<std::optional<SizedSpec>> wished_specs(const GraphData& graph,
                                                   const std::vector<bool>& needed) {
  std::vector<std::optional<SizedSpec>> wishes(graph.tensors.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!needed[node->outputs[0].tensor]) continue;
    const int input = node->inputs[0].tensor;
    const Shape& dims = graph.tensors[input].dims;
    const std::optional<SizedSpec>& later = wishes[node->outputs[0].tensor];
    if (const auto* transpose = std::get_if<Transpose>(&node->kind); transpose && later) {
      wishes[input] = transposed(*later, inverse_of(transpose->axes));
    } else if (std::holds_alternative<Reshape>(node->kind)) {
      wishes[input] = later ? reshaped(*later, dims) : std::nullopt;
      if (!wishes[input]) wishes[input] = {.dims = dims, .strides = strides_for(row_major, dims)};
    }
  }
  return wishes;
}

class Lowering {
 public:
  Lowering(const GraphData& graph, Program& program)
      : graph_(graph),
        program_(program),
        partition_(partition(graph)),
        placement_(graph, program),
        wishes_(wished_specs(graph, partition_.needed)),
        values_(graph.tensors.size()) {}

  void run() {
    program_.buffers.reserve(graph_.tensors.size());
    for (const Piece& piece : partition_.pieces) add_step(piece);
    placement_.finish();
  }

 private:
  /// How the epilogue of a piece refers to a tensor.
  struct KnownValue {
    const Piece* piece = nullptr;
    Value value = {};
  };

  void add_step(const Piece& piece) {
    Step step = piece.anchor != nullptr ? read_anchor_inputs(piece) : read_main_input(piece);
    write_outputs(piece, step);
    for (const Node* node : piece.pointwise) add_to_epilogue(piece, *node, step);
    drop_needless_conversions(step.problem);
    program_.steps.push_back(std::move(step));
  }

  Step read_anchor_inputs(const Piece& piece) {
    Step step = program_.new_step(std::get<Operation>(piece.anchor->kind), Origin::piece);
    for (const Edge& edge : piece.anchor->inputs) {
      const Layout canonical = canonical_layout(step.problem.kind(), edge.role);
      program_.read(step, edge.role, placement_.source(edge.tensor, canonical));
    }
    values_[piece.anchor->outputs[0].tensor] = {&piece};
    return step;
  }

  /// What the first formula's first argument is converted from. A needless conversion is dropped
  /// later, so where it stands among the nodes must not decide which input is x.
  static int first_argument(const Piece& piece) {
    const auto is_formula = [](const Node* node) {
      return std::holds_alternative<Formula>(node->kind);
    };
    auto node = std::ranges::find_if(piece.pointwise, is_formula);
    int tensor =
        (node == piece.pointwise.end() ? piece.pointwise.front() : *node)->inputs[0].tensor;
    while (node != piece.pointwise.begin()) {
      --node;
      if ((*node)->outputs[0].tensor == tensor) tensor = (*node)->inputs[0].tensor;
    }
    return tensor;
  }

  /// The result follows x's layout, so x is if possible an input that changes and is not broadcast.
  Step read_main_input(const Piece& piece) {
    const auto view_of = [&](int tensor) { return spread(tensor, piece, row_major); };
    const auto is_main = [&](int tensor) {
      const View view = view_of(tensor);
      return !has_repeats(view.spec.at()) && program_.is_constant(view) == piece.constant;
    };
    for (const Node* node : piece.pointwise) values_[node->outputs[0].tensor] = {&piece};
    int main = first_argument(piece);
    for (const Node* node : piece.pointwise) {
      for (const Edge& edge : node->inputs) {
        const bool is_outside = values_[edge.tensor].piece != &piece;
        if (is_outside && !is_main(main) && is_main(edge.tensor)) main = edge.tensor;
      }
    }
    Step step = program_.new_step(Pointwise{}, Origin::piece);
    program_.read(step, Role::x, view_of(main));
    values_[main] = {&piece};
    return step;
  }

  /// The layout that a result gets when nobody has asked for one.
  Layout result_layout(const Piece& piece, const Problem& problem) const {
    const ResultLayout rule = definition_of(problem.operation).result_layout;
    const std::optional<SizedSpec>& wish = wishes_[piece.result];
    if (rule == ResultLayout::by_rows && wish && wish->strides.back().hint() == 1) {
      return layout_like(wish->at());
    }
    const auto& [role, input, access] = leading_input(problem);
    // How a table of constants lies says nothing about how to lay out what is picked from it.
    const bool is_table = access == Access::constant && !piece.constant && piece.anchor != nullptr;
    const bool follows = rule == ResultLayout::like_input && !is_table &&
                         input.rank() == graph_.tensors[piece.result].dims.size();
    return follows ? layout_like(input) : canonical_layout(problem.kind(), Role::result);
  }

  void write_outputs(const Piece& piece, Step& step) {
    const std::span<const Edge> others = piece.anchor != nullptr
                                             ? std::span(piece.anchor->outputs).subspan(1)
                                             : std::span<const Edge>{};
    const bool folded = piece.constant;
    const View result =
        placement_.destination(piece.result, result_layout(piece, step.problem), folded);
    Program::write(step, Role::result, result);
    for (const Edge& edge : others) {
      if (!partition_.needed[edge.tensor]) continue;
      const Layout layout =
          edge.role == Role::indices ? layout_like(step.problem[Role::result]) : row_major;
      Program::write(step, edge.role, placement_.destination(edge.tensor, layout, folded));
    }
  }

  void add_to_epilogue(const Piece& piece, const Node& node, Step& step) {
    EpilogueStep added = step_of(graph_, node);
    std::ranges::transform(node.inputs, added.arguments.begin(),
                           [&](Edge edge) { return value_of(edge.tensor, piece, step); });
    std::vector<EpilogueStep>& epilogue = step.problem.epilogue;
    values_[node.outputs[0].tensor] = {&piece,
                                       {Value::Source::step, static_cast<int>(epilogue.size())}};
    epilogue.push_back(added);
  }

  Value value_of(int tensor, const Piece& piece, Step& step) {
    if (values_[tensor].piece != &piece) {
      const View view = spread(tensor, piece, layout_like(step.problem[Role::result]));
      values_[tensor] = {&piece, {Value::Source::operand, program_.read(step, Role::extra, view)}};
    }
    return values_[tensor].value;
  }

  /// A tensor with the dimensions of the piece's result.
  View spread(int tensor, const Piece& piece, const Layout& preferred) {
    const View view = placement_.source(tensor, preferred);
    return {view.place, broadcast_to(view.spec, graph_.tensors[piece.result].dims)};
  }

  const GraphData& graph_;
  Program& program_;
  const Partition partition_;
  Placement placement_;
  const std::vector<std::optional<SizedSpec>> wishes_;
  std::vector<KnownValue> values_;
};

}  // namespace

Program lower(const GraphData& graph, const Numerics& numerics, const DeviceFacts& device) {
  Program program{.numerics = numerics, .default_alignment = device.default_alignment};
  Lowering(graph, program).run();
  resolve_aliases(program);
  return program;
}

}  // namespace keirin::detail
