// Repeatable random numbers, for samples and fills.
#pragma once

#include <cstdint>

namespace keirin::cli {

/// SplitMix64's mixer: consecutive arguments give unrelated results.
constexpr std::uint64_t scramble(std::uint64_t word) {
  word += 0x9E3779B97F4A7C15;
  word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9;
  word = (word ^ (word >> 27)) * 0x94D049BB133111EB;
  return word ^ (word >> 31);
}

class Random {
 public:
  explicit Random(std::uint64_t seed) : counter_(scramble(seed)) {}

  /// From 0 up to but not including `end`.
  std::int64_t below(std::int64_t end) { return static_cast<std::int64_t>(fraction() * end); }
  bool chance(double probability) { return fraction() < probability; }
  /// One of `low`, `low + step`, ... `high`.
  double between(double low, double high, double step = 1) {
    return low + step * below(static_cast<std::int64_t>((high - low) / step) + 1);
  }

 private:
  double fraction() { return static_cast<std::int64_t>(scramble(counter_++) >> 11) * 0x1p-53; }

  std::uint64_t counter_;
};

}  // namespace keirin::cli
