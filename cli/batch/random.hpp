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

/// A number that is at least 0 and below 1.
constexpr double random_fraction(std::uint64_t seed) {
  return static_cast<std::int64_t>(scramble(scramble(seed)) >> 11) * 0x1p-53;
}

}  // namespace keirin::cli
