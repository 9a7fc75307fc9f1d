// An offer as the tuner sees it: something that does the piece, whatever steps that takes.
#pragma once

#include "src/plan/offers.hpp"
#include "src/tune/race.hpp"

namespace keirin::detail {

/// The entrant refers to all three arguments.
Entrant make_entrant(const Selection& selection, const Step& piece, const Offer& offer);

}  // namespace keirin::detail
