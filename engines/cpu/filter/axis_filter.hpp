// Pooling, resampling and their gradients are all separable filters: along each spatial axis an
// output reads a few evenly spaced inputs. This is the table of those taps for one axis.
#pragma once

#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines::filter {

/// The taps of one output. All are inside the input.
struct Taps {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t first_weight = 0;  ///< Into `AxisFilter::weights`.
  std::int64_t holes = 0;         ///< Taps of weight 0, between others. They must not be read.
  float first_label = 0;
  float divisor = 1;       ///< Of the weighted sum.
  std::int64_t run = 1;    ///< How many outputs from this one on, a period apart, have taps alike.
  std::int64_t pivot = 0;  ///< An input in the window, or just after it: see sliding.hpp.
};

/// By default, that of an axis which the tensors lack.
struct AxisFilter {
  std::vector<Taps> taps = {{.count = 1}};
  std::vector<float> weights = {1};
  // From one tap of an output to the next. A label is the axis's share of max pooling's index.
  std::int64_t step = 1;
  std::int64_t weight_step = 0;
  float label_step = 0;
  // Away from the edges, an output has the taps of the one a period before it, moved by `advance`.
  std::int64_t period = 1;
  std::int64_t advance = 1;
  bool has_pivots = false;

  std::int64_t outputs() const { return std::ssize(taps); }

  float weight(const Taps& of, std::int64_t tap) const {
    return weights[of.first_weight + tap * weight_step];
  }
  float label(const Taps& of, std::int64_t tap) const { return of.first_label + tap * label_step; }

  /// Sets each `Taps::run`, once all else is set.
  void find_runs();
  /// Sets each `Taps::pivot`, for windows of weight 1 that move only forwards. The pivots are of
  /// no use, and `has_pivots` is false, if a window is dilated or empty.
  void find_pivots();
  bool slides_by_one() const { return period == 1 && advance == 1; }
  bool is_identity(std::int64_t inputs) const;
  std::int64_t most_taps() const;
  /// The inputs that these outputs read.
  Range reach(Range outputs) const;
};

// An image of lower rank lacks the first axes.
inline constexpr int depth = 0;
inline constexpr int height = 1;
inline constexpr int width = 2;
inline constexpr int filter_axes = 3;
using SeparableFilter = std::array<AxisFilter, filter_axes>;

/// The position in a SeparableFilter of a spatial axis, of which the tensors have `rank - 2`.
constexpr int filter_axis(int spatial_axis, int rank) {
  return spatial_axis + filter_axes - (rank - 2);
}

}  // namespace keirin::engines::filter
