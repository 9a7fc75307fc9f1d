// The vector code of softmax and its gradient, each function over one tile. Those that take a band
// set its lines' values from their totals.
#pragma once

#include "engines/cpu/sweep/sweep.hpp"

namespace keirin::engines {

/// The places of a line's values in its LineState.
enum SoftmaxValue : std::uint8_t { line_maximum, line_factor };

struct SoftmaxKernels {
  /// Folds x with max. A NaN may get lost, but the sum of the next stage has it.
  void (*find_maximum)(const TileShape& tile, ConstBlock x);
  void (*keep_maximum)(const Band& band, SoftmaxForm form);
  /// y = exp(x - maximum), and sums it.
  void (*exponentiate)(const TileShape& tile, ConstBlock x, Block y);
  void (*keep_reciprocal)(const Band& band);
  /// y *= factor
  void (*scale)(const TileShape& tile, Block y);

  /// Sums exp(x - maximum), and apart from that those of its terms that are below 1.
  void (*sum_exponentials)(const TileShape& tile, ConstBlock x);
  void (*keep_logarithm)(const Band& band);
  /// y = x - maximum - factor
  void (*subtract)(const TileShape& tile, ConstBlock x, Block y);

  /// Sums dy * y, or dy for the logarithmic form.
  void (*sum_gradient)(const TileShape& tile, ConstBlock y, ConstBlock dy, bool log);
  void (*keep_sum)(const Band& band);
  /// dx = y (dy - factor), or dy - exp(y) factor.
  void (*gradient)(const TileShape& tile, ConstBlock y, ConstBlock dy, bool log, Block dx);
};

const SoftmaxKernels& softmax_kernels(InstructionSet set);

}  // namespace keirin::engines
