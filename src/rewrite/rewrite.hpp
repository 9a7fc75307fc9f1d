// Rules that turn a graph into an equivalent one that is better to run.
//
// Exporters spell out what a kernel could do at once: `x * logistic(x)` is two nodes, and a layer
// norm nine. A rule looks at one node and a few above it, and may give a node to use in its place,
// here one `swish` or one norm. A sweep tries its rules on every node in order, so each rule sees
// inputs that are already rewritten. The first sweep recognises operations, the second lets them
// read their operands as those are stored, and the third spells out what no operation took.
#pragma once

#include "src/graph/graph_data.hpp"

namespace keirin::detail {

/// The graph's tensors keep their positions, and nodes that are no longer needed are left for
/// `partition` to drop. The result has no Dequantize: its operations have quantisation roles
/// instead.
GraphData rewrite(const GraphData& graph);
/// With only the rules that remove Dequantize, and the one that says where a 16-bit float is held
/// as f32. This defines what the others must preserve.
GraphData rewrite_literally(const GraphData& graph);
/// Whether it is a constant of one element. Rules read the values of these and of no others.
bool is_scalar(const TensorData& tensor);

}  // namespace keirin::detail
