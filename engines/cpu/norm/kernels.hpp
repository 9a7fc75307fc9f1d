// The vector code of the norms and their gradients, each function over one tile. Here
// xhat is (x - mean) / deviation, and h is dy * scale.
#pragma once

#include "engines/cpu/sweep/sweep.hpp"

namespace keirin::engines {

/// The places of a line's values in its LineState.
enum NormValue : std::uint8_t {
  line_mean,
  line_variance,
  line_deviation = line_variance,  ///< Takes its place in `invert_deviation`.
  line_inverse_deviation,
  line_mean_h,
  line_mean_h_xhat,
};

/// Those that take a band set its lines' values from their totals, of `count` elements each.
struct NormKernels {
  void (*sum)(const TileShape& tile, ConstBlock x);
  void (*keep_mean)(const Band& band, double count);
  /// Sums mean - x, and its square.
  void (*sum_deviations)(const TileShape& tile, ConstBlock x);
  void (*keep_variance)(const Band& band, double count, bool centred);
  void (*invert_deviation)(const Band& band, float epsilon);
  /// y = xhat * scale + shift
  void (*normalise)(const TileShape& tile, ConstBlock x, Spread scale, Spread shift, Block y);

  /// Sums h, and h * xhat.
  void (*sum_gradient)(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread scale);
  void (*keep_gradient_means)(const Band& band, double count, bool centred);
  /// dx = (h - mean(h) - xhat * mean(h * xhat)) / deviation; without an x, just h / deviation.
  void (*gradient)(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread scale, Block dx);
  /// Sums dy, and dy * xhat, over lines along which the statistics may vary.
  void (*sum_parameter_gradients)(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread mean,
                                  Spread inverse_deviation);
};

const NormKernels& norm_kernels(InstructionSet set);

}  // namespace keirin::engines
