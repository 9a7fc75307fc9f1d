// Other blockings of a contraction, for a race to choose from.
//
// The estimates of `Blocking` cannot know which factor comes from memory in the caller's network,
// nor how well a CPU fetches ahead. So the blocks are chosen again under each Premise. Those
// configs belong to an engine of their own, which ranks low: a plan that is not raced never lists
// them.
#pragma once

#include "engines/cpu/gemm/contraction.hpp"

namespace keirin::engines {

/// The twin of an engine. Its configs are those of the premises that lead to other blocks than the
/// usual one does, so a small problem has none.
Engine reblocked(Engine engine, Config (*config_with)(const Request&, Premise));

}  // namespace keirin::engines
