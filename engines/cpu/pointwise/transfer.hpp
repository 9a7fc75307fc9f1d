// Takes a problem's inputs through its epilogue into the result, or each into a slice of it.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/simd/epilogue.hpp"

namespace keirin::engines {

/// The result's innermost axes, as many as `can_merge(axes)` allows, and at least one. Axes of one
/// element do not count.
Dims widest_columns(const TensorSpec& result, const auto& can_merge) {
  Dims order;
  for (const std::int64_t axis : result.axis_order()) {
    if (result.dims[axis] != 1) order.push_back(axis);
  }
  int first = std::max(0, order.size() - 1);
  while (first > 0 && can_merge(order.from(first - 1))) --first;
  return order.from(first);
}

/// Whether this input's elements reach the result unchanged.
bool is_copy(const Problem& problem, const Operand& input);

/// The operands of role x follow one another along `axis`. Without an axis there is only one.
Kernel transfer_kernel(const Request& request, int axis = -1);

}  // namespace keirin::engines
