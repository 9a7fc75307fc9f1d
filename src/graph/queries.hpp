// Small questions about nodes, operations and roles.
#pragma once

#include "src/graph/graph_data.hpp"

namespace keirin::detail {

/// Whether it only rearranges its input: a reshape, transposition, slice or broadcast.
bool is_view(const NodeKind& kind);
/// The node that makes this tensor, if that is a view.
const Node* view_that_makes(const GraphData& graph, int tensor);
/// What is left when all such nodes are followed back.
int viewed_tensor(const GraphData& graph, int tensor);
/// Turns row-major positions in the result of a view into positions in its input.
void trace_back(const GraphData& graph, const Node& view, std::span<std::int64_t> positions);

/// Whether it is a convolution, a transposed one or a matmul. These take x and w as they are
/// stored, quantised or not.
bool is_contraction(OpKind kind);
/// Whether a node that reads only constants gives a constant. What depends on a symbolic size does
/// not, so no plan holds it.
bool is_foldable(const NodeKind& kind, const Shape& result);

/// Whether it is a scale or a zero point.
bool is_quantization(Role role);
// The roles of those that belong to `factor`, which is x or w.
inline Role scale_of(Role factor) { return factor == Role::x ? Role::x_scale : Role::w_scale; }
inline Role zero_point_of(Role factor) {
  return factor == Role::x ? Role::x_zero_point : Role::w_zero_point;
}

}  // namespace keirin::detail
