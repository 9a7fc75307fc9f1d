// The types in which an epilogue's steps compute, and the conversions between them.
#pragma once

#include "src/graph/graph_data.hpp"

namespace keirin::detail {

/// The step that a Formula or a Convert becomes, without its arguments.
EpilogueStep step_of(const GraphData& graph, const Node& node);

/// Removes each `convert` step whose readers would get the same from its argument, since a step
/// converts its own arguments and the store converts the last value.
void drop_needless_conversions(Problem& problem);

}  // namespace keirin::detail
