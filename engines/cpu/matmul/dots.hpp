// When dot products beat the tile, for the engines that offer them.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/simd/target.hpp"

namespace keirin::engines {

/// Dot products need so few columns that the tile would leave a quarter of its lanes idle. Each
/// result ends with adding up a vector's lanes, which only a long sum repays, and a ragged sum
/// costs about two more vectors. The bound is fitted to AVX2 and AVX-512 on Zen 5.
inline bool dots_beat_the_tile(std::int64_t depth, std::int64_t columns,
                               const DeviceFacts& device) {
  const int lanes = instruction_set_of(device).lanes();
  const std::int64_t ragged_cost = depth % lanes == 0 ? 0 : 2 * lanes;
  return columns <= lanes * 3 / 4 && depth >= 2 * columns * (columns + 2) + ragged_cost;
}

Engine cpu_matmul_dots();

}  // namespace keirin::engines
