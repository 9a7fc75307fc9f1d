// One race: timing in alternating rounds, choosing among the times, and checking the choice.
#pragma once

#include "src/tune/buffers.hpp"

namespace keirin::detail {

/// A candidate, and how to get it ready to run.
struct Entrant {
  Candidate candidate;
  /// What it holds beside its workspace and its packing: copies of constants.
  std::size_t folded_bytes = 0;
  std::function<Runnable(RaceBuffers&)> prepare = {};
};

/// Asked before each candidate is built or timed. False ends the race.
using MayGoOn = std::function<bool(int round, const std::string& tag)>;

/// The entrants come in the heuristic's order. So do the measurements, with those on fewer threads
/// after the others.
std::vector<Measurement> run_race(RaceBuffers& buffers, std::span<const Entrant* const> entrants,
                                  const MayGoOn& may_go_on);

/// Of a candidate that has not run yet.
Measurement blank_measurement(const Candidate& candidate, int threads);

/// The position of the one to take, or -1 if none has a time. The first that has one stays ahead
/// unless another is surely faster, and then a near-tie goes to the smaller workspace. `threads`
/// are the race's.
int best_of(std::span<const Measurement> measurements, int threads);

}  // namespace keirin::detail
