// The sizes of a recurrent layer.
#pragma once

#include "engines/cpu/simd/grid.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

/// Units are multiplied, activated and shared among threads in slabs of this many. That is whole
/// panels of the tile on every target, and one row's sums of a slab stay in L1 between the two.
inline constexpr std::int64_t slab_units = 64;

/// The rows of one product. They use each weight often enough to hide its coming from memory.
inline constexpr std::int64_t most_block_rows = 96;

struct RecurrentLayer {
  RecurrentLayer(const Recurrent& options, const Problem& problem)
      : options(options),
        steps(problem[Role::x].dims[0]),
        batch(problem[Role::x].dims[1]),
        inputs(problem[Role::x].dims[2]),
        directions(problem[Role::w].dims[0]),
        units(problem[Role::recurrence].dims[2]),
        gates(options.cell == Cell::lstm    ? 4
              : options.cell == Cell::plain ? 1
                                            : 3) {}

  bool reverses(std::int64_t direction) const {
    return direction == 1 || options.direction == Direction::reverse;
  }
  std::int64_t time_of(std::int64_t direction, std::int64_t step) const {
    return reverses(direction) ? steps - 1 - step : step;
  }
  /// In each phase of a step, every unit reads what all units wrote in the phase before. A GRU that
  /// resets its state has two: it needs all of the reset state for the product of its new gate.
  std::int64_t phases() const { return options.cell == Cell::gru ? 2 : 1; }
  /// With room for whole vectors.
  std::int64_t padded_units() const { return round_up(units, max_lanes); }
  /// The steps whose inputs are multiplied at once. Their weights then displace the recurrence's
  /// from the cache once in two blocks of rows.
  std::int64_t chunk_steps() const {
    const std::int64_t most = 2 * most_block_rows / std::max<std::int64_t>(batch, 1);
    return std::max<std::int64_t>(std::min(steps, most), 1);
  }
  /// For the inputs' products of so many steps in one direction.
  double input_cycles(std::int64_t count, std::int64_t lanes) const {
    return 0.5 * count * batch * inputs * gates * padded_units() / lanes;
  }

  Recurrent options;
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t inputs;
  std::int64_t directions;
  std::int64_t units;
  std::int64_t gates;
};

/// The same block, from this row and column on.
template <class Float>
BlockOf<Float> from(BlockOf<Float> block, std::int64_t row, std::int64_t column = 0) {
  return {block.row(row) + column, block.pitch};
}

}  // namespace keirin::engines
