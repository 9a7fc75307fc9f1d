// Images, which are (batch, channels, one to three spatial axes), and windows that slide over them.
#pragma once

#include "src/graph/builder.hpp"

namespace keirin::detail {

/// The spatial dimensions of an image. Refuses anything else.
Shape space_of(const Builder& builder, const Tensor& image);
Shape image_dims(Size batch, Size channels, const Shape& space);
/// The image's dimensions, with other spatial ones.
inline Shape resized(const Tensor& image, const Shape& space) {
  return image_dims(image.shape()[0], image.shape()[1], space);
}
/// Checks spatial dimensions that the caller gave for a result like `image`.
void check_size(const Builder& builder, const Tensor& image, const Shape& size);

/// Fills in the lists that were left empty.
Window with_defaults(Window window);
void check_window(const Builder& builder, const Tensor& image, const Window& window);
/// From the first tap to the last, both included.
std::int64_t extent_of(const Window& window, int axis);
/// How many places a checked window takes in an input of these spatial dimensions.
Shape window_positions(const Window& window, const Shape& space, bool ceil_mode = false);
/// The same, but it checks the window, which must fit unless the image is empty.
Shape slide_over(const Builder& builder, const Tensor& image, const Window& window,
                 bool ceil_mode = false);

}  // namespace keirin::detail
