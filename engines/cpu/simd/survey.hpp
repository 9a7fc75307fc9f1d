// Quick questions about the values in a block, for kernels whose fast path does not suit them all.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

struct SurveyKernels {
  /// Whether every value's magnitude is below the limit. A NaN's is not.
  bool all_below(ConstBlock values, std::int64_t rows, std::int64_t columns, float limit) const {
    return largest_magnitude(values, rows, columns) < limit;
  }

  /// It is NaN if any value is.
  float (*largest_magnitude)(ConstBlock values, std::int64_t rows, std::int64_t columns);
  /// Element by element, for a multiple of `max_lanes`.
  void (*raise_to_magnitudes)(const float* values, std::int64_t count, float* largest);
  /// For each column, makes `fractional` nonzero if a finite value is not whole, and raises
  /// `largest` to the bits of the largest magnitude. Both are readable and writable to the end of a
  /// vector.
  void (*mark_columns)(ConstBlock values, std::int64_t rows, std::int64_t columns,
                       std::int32_t* fractional, std::int32_t* largest);
};

const SurveyKernels& survey_kernels(InstructionSet set);

}  // namespace keirin::engines
