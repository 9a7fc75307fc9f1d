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

}  // namespace keirin::detail
