#include "src/graph/window.hpp"

namespace keirin::detail {
namespace {

constexpr int max_spatial_rank = 3;
/// Of a window's attributes and its taps: an index fits in s32, and an extent in 64 bits.
constexpr std::int64_t window_limit = (std::int64_t{1} << 31) - 1;

}  // namespace

Shape space_of(const Builder& builder, const Tensor& image) {
  const Shape space = image.shape().from(2);
  if (space.empty() || space.size() > max_spatial_rank) {
    builder.fail("{} must have batch, channels and 1 to {} spatial axes", builder.describe(image),
                 max_spatial_rank);
  }
  return space;
}

Shape image_dims(Size batch, Size channels, const Shape& space) {
  Shape dims = {batch, channels};
  for (const Size size : space) dims.push_back(size);
  return dims;
}

void check_size(const Builder& builder, const Tensor& image, const Shape& size) {
  if (size.size() != space_of(builder, image).size() || !is_countable(size)) {
    builder.fail("size {} is not a size for each spatial axis of {}", to_string(size),
                 builder.describe(image));
  }
}

Window with_defaults(Window window) {
  const int axes = window.size.size();
  if (window.stride.empty()) window.stride = Dims::filled(axes, 1);
  if (window.dilation.empty()) window.dilation = Dims::filled(axes, 1);
  if (window.padding.empty()) window.padding = Dims::filled(axes, 0);
  if (window.padding_end.empty()) window.padding_end = window.padding;
  return window;
}

void check_window(const Builder& builder, const Tensor& image, const Window& window) {
  const int axes = space_of(builder, image).size();
  const auto check = [&](std::string_view name, const Dims& values, std::int64_t lowest) {
    if (values.size() != axes) {
      builder.fail("{} {} needs an entry for each of the {} spatial axes of {}", name,
                   to_string(values), axes, builder.describe(image));
    }
    if (std::ranges::min(values) < lowest || std::ranges::max(values) > window_limit) {
      builder.fail("{} {} must lie in {}..{}", name, to_string(values), lowest, window_limit);
    }
  };
  check("window", window.size, 1);
  check("stride", window.stride, 1);
  check("dilation", window.dilation, 1);
  check("padding", window.padding, -window_limit);
  check("padding_end", window.padding_end, -window_limit);
  if (!is_countable(window.size) || window.size.product() > window_limit) {
    builder.fail("window {} has more than {} taps", to_string(window.size), window_limit);
  }
}

std::int64_t extent_of(const Window& window, int axis) {
  return (window.size[axis] - 1) * window.dilation[axis] + 1;
}

Shape window_positions(const Window& window, const Shape& space, bool ceil_mode) {
  Shape positions;
  for (int axis = 0; axis < space.size(); ++axis) {
    const std::int64_t stride = window.stride[axis];
    const Size input_end = window.padding[axis] + space[axis];
    const Size room = input_end + window.padding_end[axis] - extent_of(window, axis);
    Size count = room < 0 ? 0 : room / stride + 1;
    // Ceil mode adds a window for what is left over, unless it would start beyond the input.
    if (ceil_mode && room > -stride && room % stride != 0 && count * stride < input_end) count += 1;
    positions.push_back(count);
  }
  return positions;
}

Shape slide_over(const Builder& builder, const Tensor& image, const Window& window,
                 bool ceil_mode) {
  check_window(builder, image, window);
  const Shape space = space_of(builder, image);
  const Shape positions = window_positions(window, space, ceil_mode);
  if (positions.contains(0) && !space.contains(0)) {
    builder.fail("window {} with dilation {} does not fit in {} padded by {} and {}",
                 to_string(window.size), to_string(window.dilation), builder.describe(image),
                 to_string(window.padding), to_string(window.padding_end));
  }
  return positions;
}

}  // namespace keirin::detail
