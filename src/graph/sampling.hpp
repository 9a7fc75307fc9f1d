// What `grid_sample` and `roi_align` share: both read an image at coordinates that are data.
#pragma once

#include "src/graph/builder.hpp"

namespace keirin::detail {

/// The image in the type of the result, which is a float.
inline Tensor sampled_image(Builder& builder, const Tensor& x) {
  return builder.converted(x, widest_float({x.type()}));
}

/// Positions are computed in f32 unless the image is f64, so wider coordinates are of no use.
inline Tensor coordinates_for(Builder& builder, const Tensor& image, const Tensor& coordinates) {
  const bool is_too_wide = image.type() != f64 && bits_of(coordinates.type()) > bits_of(f32);
  return is_too_wide ? builder.converted(coordinates, f32) : coordinates;
}

}  // namespace keirin::detail
