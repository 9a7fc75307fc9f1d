// Random numbers, from the counter-based generator Philox4x32-10 (Salmon, Moraes, Dror and Shaw,
// 2011).
#include <numbers>

#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
namespace {

using Words = std::array<std::uint32_t, 4>;

std::uint32_t low_half(std::uint64_t bits) { return static_cast<std::uint32_t>(bits); }
std::uint32_t high_half(std::uint64_t bits) { return static_cast<std::uint32_t>(bits >> 32); }

Words philox(std::uint64_t key, std::uint64_t stream, std::uint64_t counter) {
  Words words = {low_half(counter), high_half(counter), low_half(stream), high_half(stream)};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * words[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words[2];
    words = {high_half(second) ^ words[1] ^ (low_half(key) + round * 0x9E3779B9), low_half(second),
             high_half(first) ^ words[3] ^ (high_half(key) + round * 0xBB67AE85), low_half(first)};
  }
  return words;
}

}  // namespace

Element define(const RandomNumbers& numbers, const Inputs& inputs, Role /*output*/) {
  const Stored seed = inputs(Role::seed);
  return [key = seed.number({0}).bits(), stream = seed.number({1}).bits(),
          distribution = numbers.distribution](const Dims& index) -> Expected {
    const Words words = philox(key, stream, index[0] / 4);
    const auto uniform = [&](std::int64_t word) { return (words[word] >> 8) * 0x1p-24; };
    const std::int64_t word = index[0] % 4;
    if (distribution == Distribution::uniform) return {uniform(word)};
    const double radius = std::sqrt(-2 * std::log(1 - uniform(word / 2 * 2)));
    const double angle = 2 * std::numbers::pi * uniform(word / 2 * 2 + 1);
    return rounded(radius * (word % 2 == 0 ? std::cos(angle) : std::sin(angle)),
                   approximation_error * radius);
  };
}

}  // namespace keirin::engines::definitions
