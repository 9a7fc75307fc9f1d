// The vector loops of depthwise convolution, in which lanes are channels. Templates end here.
#pragma once

#include "engines/cpu/conv/convolution.hpp"

namespace keirin::engines {

/// A line of the input under one row of taps.
struct TapLine {
  const void* pixels;    ///< From the image's left edge on.
  const float* weights;  ///< Of the row's first tap, for the first block of channels.
};

/// Weights are packed as [block of channels][tap][channel], so that a block's lie together.
inline constexpr std::int64_t depthwise_block_vectors = 2;

/// One line of the output.
struct DepthwiseLine {
  SpatialAxis width;
  std::int64_t channels = 0;
  std::span<const TapLine> lines = {};  ///< Those that are inside the image.
  std::int64_t pixel_pitch = 0;
  ByteShift shift = {};          ///< Of pixels that are bytes. Its zero is within a byte's range.
  std::int64_t block_pitch = 0;  ///< Of the weights.
  TileEpilogue epilogue = {};
  TypedBlock result = {};
  /// How many of the last lines are in no near cache, and are fetched ahead of the tiles.
  std::size_t distant_lines = 0;
  /// The channels beyond the whole blocks take a second pass. It follows after about this many
  /// pixels, while their inputs are in L1, or with 0 after the line.
  std::int64_t piece_pixels = 0;
};

/// An input is widened again for each row of taps. With more of them, a line of floats is quicker.
inline bool suits_narrow_pixels(const ConvShape& shape) {
  const SpatialAxis& width = shape.width();
  return shape.taps() <= 9 && width.taps == 3 && width.stride <= 2 && width.dilation == 1;
}

struct DepthwiseKernel {
  void (*convolve)(const DepthwiseLine& line);
  TileFeatures features;  ///< That a line's epilogue may have.
};

// These are quick for a shape that `suits_narrow_pixels`.
DepthwiseKernel depthwise_bf16_kernel(InstructionSet set);
DepthwiseKernel depthwise_bytes_kernel(InstructionSet set);

struct DepthwiseKernels {
  DepthwiseKernel of_floats;
  /// Adds the products of `pixels` rows of a and b to `sums`, which is padded to whole vectors.
  void (*add_products)(ConstBlock a, ConstBlock b, std::int64_t pixels, std::int64_t channels,
                       float* sums);
};

const DepthwiseKernels& depthwise_kernels(InstructionSet set);

}  // namespace keirin::engines
