// Images, which are (batch, channels, one to three spatial axes), and windows that slide over them.
#pragma once

#include "src/graph/builder.hpp"

namespace keirin::detail {

/// The spatial dimensions of an image. Refuses anything else.
Dims space_of(const Builder& builder, const Tensor& image);
Dims image_dims(std::int64_t batch, std::int64_t channels, const Dims& space);
/// The image's dimensions, with other spatial ones.
inline Dims resized(const Tensor& image, const Dims& space) {
  return image_dims(image.dims()[0], image.dims()[1], space);
}
/// Checks spatial dimensions that the caller gave for a result like `image`.
void check_size(const Builder& builder, const Tensor& image, const Dims& size);

/// Fills in the lists that were left empty.
Window with_defaults(Window window);
void check_window(const Builder& builder, const Tensor& image, const Window& window);
/// From the first tap to the last, both included.
std::int64_t extent_of(const Window& window, int axis);
/// How many places a checked window takes in an input of these spatial dimensions.
Dims window_positions(const Window& window, const Dims& space, bool ceil_mode = false);
/// The same, but it checks the window, which must fit unless the image is empty.
Dims slide_over(const Builder& builder, const Tensor& image, const Window& window,
                bool ceil_mode = false);

}  // namespace keirin::detail
