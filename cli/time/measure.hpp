// Times one thing, or several against each other.
#pragma once

#include <keirin/device.hpp>
#include <span>

namespace keirin::cli {

/// Of one run, in seconds.
struct Timing {
  double fastest = 0;
  double slowest = 0;
  double total = 0;
  std::int64_t runs = 0;

  double mean() const { return runs == 0 ? 0 : total / runs; }
};

struct TimeBudget {
  double seconds = 0;     ///< For all sides together. Each also gets at least five runs.
  std::int64_t runs = 0;  ///< If positive, each side gets just this many instead.
  bool warm_up = true;
};

/// Several sides take turns, so that a change in the machine's speed reaches all of them, with a
/// pause before each turn in which the last one's threads stop spinning.
std::vector<Timing> measure(Device& device, std::span<const std::function<void()>> sides,
                            const TimeBudget& budget);

}  // namespace keirin::cli
