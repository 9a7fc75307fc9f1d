// Choosing the axes that make the rows and the columns of a Grid.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

/// The axes that are not among these, from outermost to innermost in memory.
inline Dims other_axes(const TensorSpec& spec, const Dims& axes) {
  Dims others;
  for (const std::int64_t axis : spec.axis_order()) {
    if (!axes.contains(axis)) others.push_back(axis);
  }
  return others;
}

/// The same, without the axes of one element.
inline Dims long_axes(const TensorSpec& spec, Dims left_out = {}) {
  for (int axis = 0; axis < spec.rank(); ++axis) {
    if (spec.dims[axis] == 1 && !left_out.contains(axis)) left_out.push_back(axis);
  }
  return other_axes(spec, left_out);
}

/// The result's innermost long axes, as many as `can_merge(axes)` allows, and at least one.
Dims widest_columns(const TensorSpec& result, const auto& can_merge) {
  const Dims order = long_axes(result);
  int first = std::max(0, order.size() - 1);
  while (first > 0 && can_merge(order.from(first - 1))) --first;
  return order.from(first);
}

/// Sees images as a matrix, with a row for each pixel and a column for each channel.
inline GridAxes image_axes(int rank) {
  GridAxes axes = {.rows = {0}, .columns = {1}};
  for (int axis = 2; axis < rank; ++axis) axes.rows.push_back(axis);
  return axes;
}

}  // namespace keirin::engines
