#include "engines/cpu/conv/padded_image.hpp"

#include <cstring>

namespace keirin::engines {

PaddedImage::PaddedImage(const Problem& problem, Role role, InstructionSet set,
                         Arithmetic arithmetic)
    : role_(role),
      spec_(problem[role]),
      element_bytes_(bits_of(spec_.type) / 8),
      source_(problem, role, {pixels_by_channels.rows, {group_axis, channel_axis}}, set,
              arithmetic) {}

Range PaddedImage::inside(const Line& line) const {
  const Dims& dims = spec_.dims;
  const bool exists = line.depth >= 0 && line.depth < dims[depth_axis] && line.height >= 0 &&
                      line.height < dims[height_axis];
  return overlap(line.width, {0, exists ? dims[width_axis] : 0});
}

std::span<const std::byte> PaddedImage::memory_of(const Arguments& arguments, const Line& line,
                                                  std::int64_t lines) const {
  const Dims& dims = spec_.dims;
  const Dims& strides = spec_.strides;
  const Range rows = overlap({line.height, line.height + lines}, {0, dims[height_axis]});
  const Range width = inside({line.batch, line.depth, rows.begin, line.width});
  const std::int64_t pixel = dims[group_axis] * dims[channel_axis];
  if (rows.size() == 0 || width.size() == 0 || strides[width_axis] != pixel ||
      strides[height_axis] != dims[width_axis] * pixel) {
    return {};
  }
  const std::int64_t elements = (rows.size() - 1) * strides[height_axis] + width.size() * pixel;
  return {at<std::byte>(arguments, {line.batch, line.depth, rows.begin, width}, 0),
          static_cast<std::size_t>(elements * element_bytes_)};
}

void PaddedImage::load(const Arguments& arguments, const Line& line, Range channels, void* pixels,
                       std::int64_t pitch) const {
  const auto pixel = [&](std::int64_t width) {
    return static_cast<std::byte*>(pixels) + (width - line.width.begin) * pitch;
  };
  const Range width = inside(line);
  const int zero = source_.stored_zero(arguments);
  std::memset(pixels, zero, (width.begin - line.width.begin) * pitch);
  std::memset(pixel(width.end), zero, (line.width.end - width.end) * pitch);
  const Dims& dims = spec_.dims;
  const std::int64_t row =
      ((line.batch * dims[depth_axis] + line.depth) * dims[height_axis] + line.height) *
      dims[width_axis];
  source_.load(arguments, {row + width.begin, width.size(), channels.begin, channels.size()},
               {pixel(width.begin), pitch});
}

}  // namespace keirin::engines
