// Convolutions of every rank and direction in one form, so that each algorithm is written once.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/gemm/product_epilogue.hpp"

namespace keirin::engines {

// Images are [batch, group, channel, depth, height, width], and weights [group, output, input,
// depth, height, width]. Missing spatial axes have one element.
inline constexpr int batch_axis = 0;
inline constexpr int group_axis = 1;
inline constexpr int channel_axis = 2;
inline constexpr int weight_group_axis = 0;
inline constexpr int output_axis = 1;
inline constexpr int input_axis = 2;
inline constexpr int depth_axis = 3;
inline constexpr int height_axis = 4;
inline constexpr int width_axis = 5;
inline constexpr int spatial_axes = 3;

/// An image as one matrix for each group, of pixels by channels.
inline const BatchAxes pixels_by_channels = {
    {group_axis}, {batch_axis, depth_axis, height_axis, width_axis}, {channel_axis}};

struct SpatialAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;

  std::int64_t input_at(std::int64_t position, std::int64_t tap) const {
    return position * stride - padding + tap * dilation;
  }
  /// The inputs under so many neighbouring outputs.
  std::int64_t span(std::int64_t outputs) const {
    return (outputs - 1) * stride + (taps - 1) * dilation + 1;
  }
  /// The outputs whose tap lies inside the input.
  Range outputs_inside(std::int64_t tap) const;
  /// The outputs whose whole window does.
  Range outputs_all_inside() const { return overlap(outputs_inside(0), outputs_inside(taps - 1)); }
  /// The taps of this output that lie inside the input.
  Range taps_inside(std::int64_t position) const;
};

/// The sizes of a convolution. A data gradient has those of the transposed convolution: its
/// inputs are x's.
struct ConvShape {
  explicit ConvShape(const Problem& problem);

  const SpatialAxis& depth() const { return axes[0]; }
  const SpatialAxis& height() const { return axes[1]; }
  const SpatialAxis& width() const { return axes[2]; }

  std::int64_t taps() const { return depth().taps * height().taps * width().taps; }
  std::int64_t pixels() const { return batch * depth().output * height().output * width().output; }
  /// Whether each output reads just one pixel, which is inside the input.
  bool is_pointwise() const;
  bool reads_padding() const;

  /// The shape in which so many neighbouring groups count as one.
  ConvShape with_groups_merged(std::int64_t count) const;

  std::int64_t batch;
  std::int64_t groups;
  std::int64_t inputs;   ///< Channels in a group.
  std::int64_t outputs;  ///< Likewise.
  std::array<SpatialAxis, spatial_axes> axes;
};

struct Convolution : ConvShape {
  /// Scales that can be applied after the sum become epilogue steps.
  explicit Convolution(const Problem& original);

  /// For a pointwise one: the problem with x cut down to the pixels that are read.
  Problem with_strides_in_x() const;

  Problem problem;  ///< With its operands in the form above.
};

/// Whether `Kernel::run_lines` applies: it is a forward convolution of flat images.
inline bool has_lines(const Problem& original) {
  return original.kind() == OpKind::conv && original[Role::x].rank() == 4;
}

/// What every algorithm needs, followed by these.
std::vector<Need> conv_needs(const std::vector<Need>& more = {});

}  // namespace keirin::engines
