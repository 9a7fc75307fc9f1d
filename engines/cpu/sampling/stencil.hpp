// The vector code of grid sampling and RoI align. Each output is a weighted sum of a few pixels,
// the same for all channels, so vectors go across the channels.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines::sampling {

/// A pixel along one axis. One of weight 0 is left out, so that its NaN cannot spread.
struct Tap {
  std::int64_t offset;  ///< In elements.
  float weight;
};

/// What an output reads: each row with each column, where offsets add and weights multiply.
struct Stencil {
  std::span<const Tap> rows;
  std::span<const Tap> columns;
  float divisor = 1;  ///< Of a sum.
  float least = 0;    ///< What a maximum starts from.
};
using Stencils = std::span<const Stencil>;

/// Some channels of one image.
struct Channels {
  const void* tensor;
  std::int64_t offset;  ///< Of the first, in the first pixel.
  std::int64_t count;
  std::int64_t stride;
};

/// Gives each stencil's row of the block the sum, or the largest, of its weighted pixels.
using Blend = void (*)(Stencils, const Channels& x, Block to);
/// For f32, bf16 or f16. The kernels for channels that are not adjacent are several times slower.
Blend blend_kernel(Type type, bool takes_max, bool adjacent, InstructionSet set);

struct GradientKernels {
  /// The transpose of a blend: adds each row of `dy` to its stencil's pixels, in order.
  void (*scatter)(Stencils, ConstBlock dy, std::int64_t channels, float* image);
  /// Adds the dot product of each row of `a` with that of `b` to the first column of `sums`.
  void (*add_dots)(ConstBlock a, ConstBlock b, std::int64_t rows, std::int64_t columns, Block sums);
};
GradientKernels gradient_kernels(InstructionSet set);

}  // namespace keirin::engines::sampling
