// The one-dimensional transforms of Winograd's algorithm. Templates end here.
//
// With n = m + r - 1 points, a correlation of r taps gives m outputs in n multiplications:
//   outputs = interpolate(spread(inputs) * evaluate(taps))
// The roles of taps and outputs can be swapped, which gives the weight gradient. Three taps with a
// stride of 2 take 2m + 1 points, and cannot be swapped.
#pragma once

#include "engines/cpu/simd/target.hpp"

namespace keirin::engines {

/// Where a transform reads or writes. Distances are in floats.
template <class Float>
struct PointLines {
  Float* data;
  std::int64_t point;     ///< From one of a line's values to the next.
  std::int64_t line = 0;  ///< From one line to the next.
};

/// One transform, applied to each of `floats` adjacent floats of each of several lines. Whole
/// vectors are read and written.
struct Transform {
  PointLines<const float> in;
  PointLines<float> out;
  std::int64_t lines = 1;
  std::int64_t floats = 0;
};

using TransformKernel = void (*)(const Transform&);

struct WinogradPasses {
  TransformKernel spread;       ///< From n inputs to the points.
  TransformKernel evaluate;     ///< From `count` values to the points.
  TransformKernel interpolate;  ///< From the points to `count` values.
};

/// F(2x2, 3x3) on integers has its weights multiplied by this, to keep them whole.
inline constexpr int integer_weight_factor = 4;

struct IntegerPasses {
  TransformKernel spread;             ///< On pairs of s16.
  TransformKernel interpolate_first;  ///< On s32 sums.
  TransformKernel interpolate_last;   ///< It also divides by the factor, and gives floats.
};

const IntegerPasses& integer_passes(InstructionSet set);

/// For 1, 4, 6 or 8 points, and a count of taps or outputs that a WinogradForm has with them. The
/// 5 or 9 points of a stride always evaluate three taps, and interpolate two or four outputs.
const WinogradPasses& winograd_passes(InstructionSet set, int points, int count);

}  // namespace keirin::engines
