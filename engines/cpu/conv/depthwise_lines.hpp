// How a depthwise convolution and its weight gradient go through an image, a line at a time.
#pragma once

#include "engines/cpu/conv/line_ring.hpp"

namespace keirin::engines {

/// Of a task that loads its lines, at least. With fewer, each pixel would be part of a cache line.
inline constexpr std::int64_t loaded_channels = 64;

inline Line output_line(const ConvShape& shape, std::int64_t index) {
  const std::int64_t plane = index / shape.height().output;
  return {plane / shape.depth().output,
          plane % shape.depth().output,
          index % shape.height().output,
          {}};
}

inline std::int64_t output_lines(const ConvShape& shape) {
  return shape.batch * shape.depth().output * shape.height().output;
}

/// Calls `visit(first tap, pixels)` for each line of x that is under this line of the output.
void for_each_input_line(const ConvShape& shape, const LineRing& x, const LineRing::Reader& reader,
                         const Line& output, const auto& visit) {
  const auto& [depth, height, width] = shape.axes;
  const Range depth_taps = depth.taps_inside(output.depth);
  const Range height_taps = height.taps_inside(output.height);
  for (std::int64_t d = depth_taps.begin; d < depth_taps.end; ++d) {
    for (std::int64_t h = height_taps.begin; h < height_taps.end; ++h) {
      const Line input{
          output.batch, depth.input_at(output.depth, d), height.input_at(output.height, h), {}};
      visit((d * height.taps + h) * width.taps, x.line(reader, input, d));
    }
  }
}

}  // namespace keirin::engines
