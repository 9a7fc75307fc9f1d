// Going through a tensor's elements, or a sample of them, and filling them.
#pragma once

#include <keirin/check.hpp>

namespace keirin::detail {

/// Of elements, in logical row-major order.
using Positions = std::vector<std::int64_t>;

/// Calls `visit(position, offset)` for each element, in the order of the memory.
template <class Visit>
void for_each_element(const TensorSpec& spec, const Visit& visit) {
  const Dims logical_strides = row_major.strides_for(spec.dims);
  TensorSpec offsets;
  TensorSpec positions;
  for (const std::int64_t axis : spec.axis_order()) {
    if (spec.dims[axis] == 1) continue;
    offsets.dims.push_back(spec.dims[axis]);
    offsets.strides.push_back(spec.strides[axis]);
    positions.strides.push_back(logical_strides[axis]);
  }
  if (offsets.rank() == 0) return visit(0, 0);
  positions.dims = offsets.dims;
  const std::int64_t row = offsets.dims.back();
  const std::int64_t position_stride = positions.strides.back();
  const std::int64_t offset_stride = offsets.strides.back();
  for (std::int64_t first = 0, elements = spec.elements(); first < elements; first += row) {
    const std::int64_t position = positions.offset_of(first);
    const std::int64_t offset = offsets.offset_of(first);
    for (std::int64_t i = 0; i < row; ++i) {
      visit(position + i * position_stride, offset + i * offset_stride);
    }
  }
}

/// "y[3, 0, 17]"
std::string element_name(const PlanPort& tensor, std::int64_t position);

/// All positions if there are no more than `count`, and otherwise about that many: every
/// combination of a few indices along each axis, its first and its last among them. So the sample
/// has all corners and parts of all edges, and its elements share the rows that they are made from.
Positions choose_positions(const Dims& dims, std::int64_t count, std::uint64_t seed);

/// Floats from -1 to 1, and integers that fit every type.
Fill ordinary_fill(Type type);

/// Writes every element, in host memory, and may write the gaps between them.
void write_fill(const Fill& fill, std::string_view name, const TensorSpec& spec, std::byte* data);

}  // namespace keirin::detail
