// Lowering: from a graph, which says what is computed, to a program, which also says where.
//
// `partition` first groups the nodes into pieces that one kernel can do. Each piece then becomes a
// problem, whose operands `placement` gives a buffer and strides. Views become strides, and so take
// no time. For y = relu(conv(x, w) + b) and z = reshape(transpose(y)):
//
//   step 0   conv(x, w), with the epilogue add b, relu    writes y, channels-last
//   step 1   a copy of y's transposition                  only if strides cannot express z
//
// No engine is chosen yet. One that wants other layouts gets them later, as an alternative.
#pragma once

#include <keirin/device.hpp>

#include "src/graph/graph_data.hpp"
#include "src/lower/program.hpp"

namespace keirin::detail {

/// Partitions a rewritten graph, and makes a step of each piece. No engine is consulted.
Program lower(const GraphData& graph, const Numerics& numerics, const DeviceFacts& device);

}  // namespace keirin::detail
