#include "cli/time/measure.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace keirin::cli {
namespace {

constexpr std::int64_t fewest_runs = 5;
/// Reading the clock takes some 50 ns, so quicker runs are timed in batches at least this long.
constexpr double shortest_sample_seconds = 20e-6;
/// libgomp's threads spin for 300,000 pause instructions: 6 ms on Zen, and up to 15 on Skylake.
constexpr std::chrono::milliseconds parking_time(15);
/// Turns of about this length keep the pauses from outweighing the measurement.
constexpr double turn_seconds = 20e-3;
constexpr double fewest_rounds = 3;
constexpr double most_rounds = 12;

/// Adds runs to `timing` until it holds at least `runs` of them and `seconds` in all.
void take_turn(Device& device, const std::function<void()>& side, double seconds, std::int64_t runs,
               Timing& timing) {
  std::int64_t batch = 1;
  const std::function<void()> run_batch = [&] {
    for (std::int64_t i = 0; i < batch; ++i) side();
  };
  while (timing.runs < runs || timing.total < seconds) {
    const double elapsed = device.time(run_batch);
    const double each = elapsed / batch;
    timing.fastest = timing.runs == 0 ? each : std::min(timing.fastest, each);
    timing.slowest = std::max(timing.slowest, each);
    timing.total += elapsed;
    timing.runs += batch;
    if (elapsed < shortest_sample_seconds) batch *= 2;
    if (seconds == 0) batch = std::min(batch, runs - timing.runs);
  }
}

}  // namespace

std::vector<Timing> measure(Device& device, std::span<const std::function<void()>> sides,
                            const TimeBudget& budget) {
  const bool contest = sides.size() > 1;
  const double seconds = budget.runs > 0 ? 0 : budget.seconds / sides.size();
  const std::int64_t runs = budget.runs > 0 ? budget.runs : fewest_runs;
  const int rounds = contest ? std::clamp(seconds / turn_seconds, fewest_rounds, most_rounds) : 1;
  std::vector<Timing> timings(sides.size());
  for (int round = 1; round <= rounds; ++round) {
    for (std::size_t side = 0; side < sides.size(); ++side) {
      if (contest) std::this_thread::sleep_for(parking_time);
      if (budget.warm_up) device.time(sides[side]);
      take_turn(device, sides[side], seconds * round / rounds, (runs * round + rounds - 1) / rounds,
                timings[side]);
    }
  }
  return timings;
}

}  // namespace keirin::cli
