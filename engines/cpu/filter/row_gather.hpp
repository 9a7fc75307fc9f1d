// The sweep for pixels of less than a vector: those of an RGB image, or of one plane of a
// channels-first tensor. Its vectors lie along the row. It folds one or two vectors of each source
// line into a stretch that stays in registers, and picks each output's taps from there with a
// permutation. With 8 lanes, a window of 3 and a stride of 2:
//
//   stretch   0 1 2 3 4 5 6 7 | 8 9 10 11 12 13 14
//   tap 0     0 2 4 6 8 10 12       These are the indices for seven outputs. The eighth would need
//   tap 1     1 3 5 7 9 11 13       a third vector, so it starts the next vector of outputs.
//   tap 2     2 4 6 8 10 12 14
//
// Outputs whose taps lie further apart than that take several stretches.
#pragma once

#include "engines/cpu/filter/axis_sweep.hpp"
#include "engines/cpu/filter/gather_tables.hpp"

namespace keirin::engines::filter {

/// Windows of floats up to this size each way have loops of their own, with their tables in
/// registers. On Zen 5 those take less than half the time.
inline constexpr int most_unrolled_taps = 3;

struct RowGather {
  /// The sweep's lines have no gaps, its outputs are floats, and it has at least one source line.
  using Kernel = void (*)(const AxisSweep&, const GatherTables&);

  Kernel kernel;
  GatherTables tables;
};

/// Null if there is none.
RowGather::Kernel gather_kernel(Fold fold, Type input, InstructionSet set);

}  // namespace keirin::engines::filter
