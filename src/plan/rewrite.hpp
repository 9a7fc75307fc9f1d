// Rules that turn a graph into an equivalent one that is better to run.
#pragma once

#include "src/graph/graph_data.hpp"

namespace keirin::detail {

/// The graph's tensors keep their positions, and nodes that are no longer needed are left for
/// `partition` to drop. The result has no Dequantize: its operations have quantisation roles
/// instead.
GraphData rewrite(const GraphData& graph);
/// With only the rules that remove Dequantize. This defines what the others must preserve.
GraphData rewrite_literally(const GraphData& graph);
/// Whether it is a constant of one element. Rules read the values of these and of no others.
bool is_scalar(const TensorData& tensor);

/// The node that makes this tensor, if that only rearranges another tensor.
const Node* view_that_makes(const GraphData& graph, int tensor);
/// What is left when all such nodes are followed back.
int viewed_tensor(const GraphData& graph, int tensor);
bool is_view(const NodeKind& kind);

/// Whether the operation takes x and w as they are stored, quantised or not.
bool is_contraction(OpKind kind);
/// The role that x's scale or zero point has when it belongs to `tensor`, which is x or w.
Role quantization_role(Role tensor, Role of_x);

}  // namespace keirin::detail
