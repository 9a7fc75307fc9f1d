// Takes one input through a problem's epilogue into the result, or into a slice of it.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/source.hpp"

namespace keirin::engines {

/// Where an input goes in the result: from index `begin` of `axis` on.
struct Placement {
  int axis = -1;  ///< Negative if the input has the result's dimensions.
  std::int64_t begin = 0;
};

class Transfer {
 public:
  static Transfer of(const Problem& problem, int slot, const Placement& placement,
                     InstructionSet set);

  /// They are independent of each other, and each fits in L1.
  std::int64_t tiles() const { return tiles_; }
  /// About how long all take on one core.
  double cycles() const { return cycles_; }
  void run(const Arguments& arguments, std::int64_t tile) const;

 private:
  Transfer(const Problem& problem, int slot, const Placement& placement, const GridAxes& axes,
           InstructionSet set);

  void copy_rows(const Arguments& arguments, const Rect& from, const Rect& to) const;

  Source source_;
  Epilogue epilogue_;
  int slot_;
  Rect whole_;  ///< The input's place in the result.
  std::int64_t tile_rows_ = 1;
  std::int64_t tile_columns_ = 1;
  std::int64_t tiles_ = 0;
  double cycles_ = 0;
  bool copies_rows_ = false;  ///< Without going through floats.
};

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

/// No operand but the indices is f64 or s64, unless the problem only moves elements.
Need single_precision_or_copy();

/// Runs the transfers' tiles in one parallel loop.
Kernel kernel_of(std::vector<Transfer> transfers);

}  // namespace keirin::engines
