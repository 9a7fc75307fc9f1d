// One sweep of a separable filter, along one axis of a tile whose channels are adjacent.
#pragma once

#include "engines/cpu/filter/folds.hpp"

namespace keirin::engines::filter {

/// Lines of pixels along the filtered axis. Distances are in bytes.
struct PixelLines {
  std::byte* data = nullptr;
  std::int64_t step = 0;     ///< Along a line.
  std::int64_t pitch = 0;    ///< From one line to the next.
  std::int64_t channel = 0;  ///< From one channel to the next. Only gathering takes planes.
};

/// A line that a sweep reads, by its distance from the start of `input` and of `input_labels`.
struct SourceLine {
  std::int64_t input = 0;
  std::int64_t labels = 0;
  float weight = 1;
  float label = 0;
};

struct AxisSweep;
struct RowGather;
using SweepKernel = void (*)(const AxisSweep&);

struct AxisSweep {
  static constexpr std::array<SourceLine, 1> one_line{};

  const FoldKernels* kernels = nullptr;
  // If there is one of these, it takes the kernels' place.
  const RowGather* gather = nullptr;
  SweepKernel sliding = nullptr;
  const AxisFilter* filter = nullptr;
  Range outputs = {};            ///< The output lines start at the first of these,
  std::int64_t first_input = 0;  ///< and the input lines here.
  std::int64_t lines = 0;
  std::int64_t channels = 0;
  /// An output folds its taps in each of these, which is how one sweep does a whole window.
  std::span<const SourceLine> sources = one_line;
  PixelLines input = {};
  PixelLines output = {};
  PixelLines input_labels = {};   ///< The first sweep of `labelled_max` has none.
  PixelLines output_labels = {};  ///< Floats, infinite for an output without taps.
  double without_taps = 0;        ///< The value of such an output.

  /// The last sweep of a sum divides, by the product of `divisor`, the output's and its line's.
  const Taps* line_taps = nullptr;
  float divisor = 1;
  /// Whether the axis is the width, and neither side has labels or room between its pixels.
  bool is_gapless = false;
};

void run(const AxisSweep& sweep);

}  // namespace keirin::engines::filter
