#include "src/lower/lower.hpp"

#include "src/graph/strides.hpp"
#include "src/lower/aliasing.hpp"
#include "src/lower/partition.hpp"
#include "src/lower/placement.hpp"
#include "src/lower/step_types.hpp"

namespace keirin::detail {
namespace {

/// The layout that an operation's result gets when nobody has asked for one.
Layout natural_layout(const Problem& problem) {
  switch (problem.kind()) {
    case OpKind::conv:
    case OpKind::conv_data_gradient:
    case OpKind::conv_weight_gradient:
    case OpKind::matmul:
    case OpKind::attention:
    case OpKind::attention_gradient:
      return canonical_layout(problem.kind(), Role::result);
    case OpKind::concat:  // A margin of padding is broadcast, and has no layout to follow.
      for (const Operand& part : problem.operands) {
        if (!has_repeats(part.spec) && part.access != Access::constant) {
          return layout_like(part.spec);
        }
      }
      [[fallthrough]];
    default:
      return layout_like(problem.operands.front().spec);
  }
}

/// For each tensor, the strides under which a later reshape of its transposition needs no copy.
std::vector<std::optional<TensorSpec>> wished_specs(const GraphData& graph,
                                                    const std::vector<bool>& needed) {
  std::vector<std::optional<TensorSpec>> wishes(graph.tensors.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!needed[node->outputs[0].tensor]) continue;
    const int input = node->inputs[0].tensor;
    const Dims& dims = graph.tensors[input].dims;
    const std::optional<TensorSpec>& later = wishes[node->outputs[0].tensor];
    if (const auto* transpose = std::get_if<Transpose>(&node->kind); transpose && later) {
      wishes[input] = transposed(*later, inverse_of(transpose->axes));
    } else if (std::holds_alternative<Reshape>(node->kind)) {
      wishes[input] = later ? reshaped(*later, dims) : std::nullopt;
      if (!wishes[input]) wishes[input] = {.dims = dims, .strides = row_major.strides_for(dims)};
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
      View view = placement_.source(edge.tensor, canonical_layout(step.problem.kind(), edge.role));
      if (edge.role == Role::mask) {
        const Dims& queries = step.problem[Role::query].dims;
        const std::int64_t keys = step.problem[Role::key].dims[2];
        view.spec = broadcast_to(view.spec, {queries[0], queries[1], queries[2], keys});
      }
      program_.read(step, edge.role, view);
    }
    values_[piece.anchor->outputs[0].tensor] = {&piece};
    return step;
  }

  /// The result follows x's layout, so x is if possible an input that changes and is not broadcast.
  Step read_main_input(const Piece& piece) {
    const auto view_of = [&](int tensor) { return spread(tensor, piece, row_major); };
    const auto is_main = [&](int tensor) {
      const View view = view_of(tensor);
      return !has_repeats(view.spec) && program_.is_constant(view) == piece.constant;
    };
    for (const Node* node : piece.pointwise) values_[node->outputs[0].tensor] = {&piece};
    int main = piece.pointwise.front()->inputs[0].tensor;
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

  /// Matrices are written a row at a time, so their rows may as well go where they are wanted.
  Layout result_layout(const Piece& piece, const Problem& problem) const {
    const std::optional<TensorSpec>& wish = wishes_[piece.result];
    const bool writes_rows =
        problem.kind() == OpKind::attention || problem.kind() == OpKind::matmul;
    const bool grants = writes_rows && wish && wish->strides.back() == 1;
    return grants ? layout_like(*wish) : natural_layout(problem);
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
  const std::vector<std::optional<TensorSpec>> wishes_;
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
