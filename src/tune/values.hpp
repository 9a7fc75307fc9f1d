// The data that candidates are raced and checked on.
#pragma once

#include <keirin/problem.hpp>

namespace keirin::detail {

/// Fills an input, in host memory, with values that are valid for its role. They are the same on
/// every call, and keep results away from overflow and from subnormal numbers.
void fill_input(const Problem& problem, int slot, std::span<std::byte> bytes);

/// Calls `visit(position, offset)` for each element, in logical row-major order.
template <class Visit>
void for_each_element(const TensorSpec& spec, const Visit& visit) {
  const std::int64_t elements = spec.elements();
  const std::int64_t row = spec.rank() == 0 ? 1 : spec.dims.back();
  const std::int64_t step = spec.rank() == 0 ? 0 : spec.strides.back();
  for (std::int64_t first = 0; first < elements; first += row) {
    const std::int64_t offset = spec.offset_of(first);
    for (std::int64_t i = 0; i < row; ++i) visit(first + i, offset + i * step);
  }
}

}  // namespace keirin::detail
