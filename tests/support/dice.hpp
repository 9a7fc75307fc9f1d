// Seeded randomness for property tests. KEIRIN_TEST_SEED is the first seed of each, and
// KEIRIN_TEST_COUNT how many it takes.
#pragma once

#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace keirin::test {

inline std::vector<std::uint64_t> seeds(std::uint64_t usual_count) {
  const auto setting = [](const char* variable, std::uint64_t otherwise) -> std::uint64_t {
    const char* text = std::getenv(variable);
    return text != nullptr ? std::stoull(text) : otherwise;
  };
  std::vector<std::uint64_t> seeds(setting("KEIRIN_TEST_COUNT", usual_count));
  std::iota(seeds.begin(), seeds.end(), setting("KEIRIN_TEST_SEED", 1));
  return seeds;
}

/// It uses no distribution of the standard library's, so a seed means the same everywhere.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : bits_(seed) {}

  std::uint64_t bits() { return bits_(); }
  int between(int low, int high) { return low + static_cast<int>(bits() % (high - low + 1)); }
  bool one_in(int count) { return bits() % count == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[bits() % choices.size()];
  }
  /// A value of an enumeration.
  template <class Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>(between(0, static_cast<int>(last)));
  }

 private:
  std::mt19937_64 bits_;
};

}  // namespace keirin::test
