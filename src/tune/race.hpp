// One race: timing in alternating rounds, choosing among the times, and checking the choice.
#pragma once

#include "src/tune/buffers.hpp"

namespace keirin::detail {

/// Builds an entrant, which is a candidate in a race, and gets it ready to run on these buffers.
using Prepare = std::function<Runnable(const Candidate& entrant, RaceBuffers& buffers)>;

/// Asked before each candidate is built or timed. False ends the race.
using MayGoOn = std::function<bool(int round, const std::string& tag)>;

/// The entrants come in the heuristic's order. So do the measurements, with those on fewer threads
/// after the others.
std::vector<Measurement> run_race(RaceBuffers& buffers, std::span<const Candidate* const> entrants,
                                  const Prepare& prepare, const MayGoOn& may_go_on);

/// Of a candidate that has not run yet.
Measurement blank_measurement(const Candidate& candidate, int threads);

/// The position of the one to take, or -1 if none has a time. The first that has one stays ahead
/// unless another is surely faster, and then a near-tie goes to the smaller workspace. `threads`
/// are the race's.
int best_of(std::span<const Measurement> measurements, int threads);

}  // namespace keirin::detail
