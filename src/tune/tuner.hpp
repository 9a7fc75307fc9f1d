// Deciding a piece by a race: an earlier one if that will do, else a new one.
#pragma once

#include "src/tune/archive.hpp"
#include "src/tune/race.hpp"

namespace keirin::detail {

struct Decision {
  /// With only the measurements that bear on the entrants, in their order.
  std::optional<Race> race = {};
  bool is_stored = false;  ///< The race was not run just now.
  int best = -1;           ///< Among those measurements.
  std::vector<Refusal> disqualified = {};
};

/// For one plan, whose pieces share the deadline.
class Tuner {
 public:
  Tuner(Archive& archive, const Venue& venue, Effort effort, const Tuning& tuning, int pieces);

  /// `list` gives the entrants in the heuristic's order. It is called only if there is a race to
  /// go by.
  Decision decide(const Problem& problem, int piece,
                  const std::function<std::vector<Candidate>()>& list, const Prepare& prepare);

 private:
  class Field;

  double now() const;
  bool is_stopped();
  Race race(const Problem& problem, int piece, Race key, const Field& field,
            const Prepare& prepare);

  Archive& archive_;
  const Venue venue_;
  const Effort effort_;
  const Tuning& tuning_;
  const int pieces_;
  const double end_;
  bool is_stopped_ = false;
};

}  // namespace keirin::detail
