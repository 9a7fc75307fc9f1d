// From a graph to a program.
#pragma once

#include <keirin/device.hpp>

#include "src/graph/graph_data.hpp"
#include "src/lower/program.hpp"

namespace keirin::detail {

/// Partitions a rewritten graph, and makes a step of each piece. No engine is consulted.
Program lower(const GraphData& graph, const Numerics& numerics, const DeviceFacts& device);

}  // namespace keirin::detail
