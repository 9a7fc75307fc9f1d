#include "src/graph/queries.hpp"

#include "src/graph/definition.hpp"
#include "src/graph/strides.hpp"

namespace keirin::detail {

bool is_view(const NodeKind& kind) {
  return std::holds_alternative<Reshape>(kind) || std::holds_alternative<Slice>(kind) ||
         std::holds_alternative<Transpose>(kind) || std::holds_alternative<Broadcast>(kind);
}

const Node* view_that_makes(const GraphData& graph, int tensor) {
  const int producer = graph.tensors[tensor].producer;
  return producer >= 0 && is_view(graph.nodes[producer].kind) ? &graph.nodes[producer] : nullptr;
}

int viewed_tensor(const GraphData& graph, int tensor) {
  while (const Node* view = view_that_makes(graph, tensor)) tensor = view->inputs[0].tensor;
  return tensor;
}

void trace_back(const GraphData& graph, const Node& view, std::span<std::int64_t> positions) {
  if (std::holds_alternative<Reshape>(view.kind)) return;
  const Dims from = fix(graph.tensors[view.inputs[0].tensor].dims);
  const Dims to = fix(graph.tensors[view.outputs[0].tensor].dims);
  TensorSpec spec{.dims = from, .strides = row_major.strides_for(from)};
  std::int64_t first = 0;
  if (const auto* transpose = std::get_if<Transpose>(&view.kind)) {
    spec = transposed(spec, transpose->axes);
  } else if (const auto* slice = std::get_if<Slice>(&view.kind)) {
    first = slice->begin.fix() * spec.strides[slice->axis];
    if (to[slice->axis] > 1) spec.strides[slice->axis] *= slice->step;
    spec.dims = to;
  } else {
    spec = broadcast_to(spec, to);
  }
  for (std::int64_t& position : positions) position = first + spec.offset_of(position);
}

bool is_contraction(OpKind kind) { return definition_of(kind).is_contraction; }

bool is_foldable(const NodeKind& kind, const Shape& result) {
  const auto* slice = std::get_if<Slice>(&kind);
  if (!is_fixed(result) || (slice != nullptr && !slice->begin.is_fixed())) return false;
  const auto* operation = std::get_if<Operation>(&kind);
  return operation == nullptr || definition_of(*operation).is_foldable;
}

bool is_quantization(Role role) { return role >= Role::x_scale && role <= Role::w_zero_point; }

}  // namespace keirin::detail
