// The vector code of the norms and their gradients, each function over one tile. With
// xhat = (x - mean) / deviation and h = dy * scale:
#pragma once

#include "engines/cpu/simd/sweep.hpp"

namespace keirin::engines {

/// The places of a line's values in its LineState.
enum NormValue : std::uint8_t { line_mean, line_inverse_deviation, line_mean_h, line_mean_h_xhat };

struct NormKernels {
  void (*sum)(const TileShape& tile, ConstBlock x);
  /// Sums x - mean, and its square.
  void (*sum_deviations)(const TileShape& tile, ConstBlock x);
  /// Turns each of `count` variances into 1 / sqrt(variance + epsilon).
  void (*invert_variances)(float* variances, std::int64_t count, float epsilon);
  /// y = xhat * scale + shift
  void (*normalise)(const TileShape& tile, ConstBlock x, Spread scale, Spread shift, Block y);

  /// Sums h, and h * xhat.
  void (*sum_gradient)(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread scale);
  /// dx = (h - mean(h) - xhat * mean(h * xhat)) / deviation; without an x, just h / deviation.
  void (*gradient)(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread scale, Block dx);
  /// Sums dy, and dy * xhat, over lines along which the statistics may vary.
  void (*sum_parameter_gradients)(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread mean,
                                  Spread variance, float epsilon);
};

NormKernels norm_kernels(InstructionSet set);

}  // namespace keirin::engines
