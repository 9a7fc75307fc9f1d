#include "engines/cpu/conv/padded_image.hpp"

#include <cstring>

namespace keirin::engines {

PaddedImage::PaddedImage(const Problem& problem, Role role, InstructionSet set,
                         Arithmetic arithmetic)
    : role_(role),
      spec_(problem[role]),
      source_(problem, role, {pixels_by_channels.rows, {group_axis, channel_axis}}, set,
              arithmetic) {}

Range PaddedImage::inside(const Line& line) const {
  const Dims& dims = spec_.dims;
  const bool exists =
      line.depth >= 0 && line.depth < dims[3] && line.height >= 0 && line.height < dims[4];
  return overlap(line.width, {0, exists ? dims[5] : 0});
}

const float* PaddedImage::at(const Arguments& arguments, const Line& line,
                             std::int64_t channel) const {
  const Dims& strides = spec_.strides;
  return arguments.get<float>(role_) + line.batch * strides[batch_axis] + line.depth * strides[3] +
         line.height * strides[4] + line.width.begin * strides[5] + channel;
}

void PaddedImage::load(const Arguments& arguments, const Line& line, Range channels, void* pixels,
                       std::int64_t pitch) const {
  const auto pixel = [&](std::int64_t width) {
    return static_cast<std::byte*>(pixels) + (width - line.width.begin) * pitch;
  };
  const Range width = inside(line);
  const std::uint8_t zero = source_.zero_byte(arguments);
  std::memset(pixels, zero, (width.begin - line.width.begin) * pitch);
  std::memset(pixel(width.end), zero, (line.width.end - width.end) * pitch);
  const Dims& dims = spec_.dims;
  const std::int64_t row = ((line.batch * dims[3] + line.depth) * dims[4] + line.height) * dims[5];
  source_.load(arguments, {row + width.begin, width.size(), channels.begin, channels.size()},
               {pixel(width.begin), pitch});
}

}  // namespace keirin::engines
