// The vector code of a filter: a few taps folded into one output, across the channels.
#pragma once

#include <limits>

#include "engines/cpu/filter/axis_filter.hpp"
#include "engines/cpu/simd/target.hpp"

namespace keirin::engines::filter {

/// How the taps of an output are combined.
enum class Fold : std::uint8_t {
  blend,         ///< The weighted sum, over the divisor.
  average,       ///< The same where every weight is 1.
  max,           ///< NaN wins.
  labelled_max,  ///< Also gives the label of the first maximum.
  route,         ///< The sum of the taps whose own label is the one stored beside the input.
};

/// The float that changes no sum, or no maximum.
constexpr float neutral_of(Fold fold) {
  return fold == Fold::max ? -std::numeric_limits<float>::infinity() : -0.F;
}

/// The most taps that are folded in one loop: a 3x3 window.
inline constexpr int most_group_taps = 9;
/// The taps of a group that goes on from what an earlier one stored.
inline constexpr int resumed_group_taps = 4;

struct Tap {
  const std::byte* pixel;
  const std::byte* labels;  ///< One for each channel.
  float weight;
  float label;
};

/// A loop that moves all the taps and the output along. Distances are in bytes.
struct Repeat {
  std::int64_t times;
  std::int64_t input;
  std::int64_t input_labels;
  std::int64_t output;
  std::int64_t output_labels;
};

struct Group {
  std::array<Tap, most_group_taps> taps;
  int count;
  bool resumes;
  std::byte* output;
  std::byte* output_labels;
  Repeat lines;
  Repeat run;  ///< Within each line.
  Range channels;
  const Taps* line_taps;  ///< If not null, a sum is divided by its line's divisor times `divisor`.
  float divisor;
};

struct FoldKernels {
  using Kernel = void (*)(const Group&);

  int lanes;
  int fewest_channels;  ///< For `first`: a whole vector, unless there are masks.
  Type output_type;
  int most_taps;
  /// By their taps, less one. A ragged last vector overlaps the one before it.
  std::array<Kernel, most_group_taps> first;
  Kernel resumed;  ///< For whole vectors.
  Kernel ragged;   ///< For any group of less than a vector.
};

/// What lies beside the input of a sweep.
enum class Labels : std::uint8_t { none, floats, bytes };

/// The kernels that read this type and write floats, or null if there are none.
const FoldKernels* float_folds(Fold fold, Type input, Labels labels, InstructionSet set);
/// Those that read and write this type of integer, or null. An average cannot be resumed.
const FoldKernels* integer_folds(Fold fold, Type type, Labels labels, InstructionSet set);

}  // namespace keirin::engines::filter
