// A candidate as the tuner runs it: on the race's buffers, with whatever copies it needs.
#pragma once

#include "src/select/ranking.hpp"
#include "src/tune/buffers.hpp"

namespace keirin::detail {

/// Builds the candidate and the other steps of its alternative.
Runnable rehearse(const Selection& selection, const Candidate& candidate, RaceBuffers& buffers);

}  // namespace keirin::detail
