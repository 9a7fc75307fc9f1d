// An input of a problem as a Grid, dequantised as it is loaded.
#pragma once

#include "engines/cpu/simd/typed_pass.hpp"

namespace keirin::engines {

class Source {
 public:
  /// Applies whichever of the role's scale and zero point the problem has.
  Source(const Problem& problem, Role role, const GridAxes& axes, InstructionSet set)
      : Source(problem, problem.slot(role), axes, set) {}
  /// Only one that is not quantised can be loaded into other lanes than f32.
  Source(const Problem& problem, int slot, const GridAxes& axes, InstructionSet set,
         Lanes lanes = Lanes::f32);

  void load(const Arguments& arguments, const Rect& rect, Block block) const;
  /// The rectangle where it lies if it needs no work, or else loaded into `buffer` with no gaps.
  ConstBlock view(const Arguments& arguments, const Rect& rect, float* buffer) const;

  const Grid& grid() const { return values_; }
  bool quantized() const { return scale_ || zero_point_; }
  /// Whether a kernel can use the rows where they lie.
  bool has_float_rows() const { return values_.has_float_rows() && !quantized(); }

 private:
  void dequantize(const Arguments& arguments, const Rect& rect, Block block) const;

  int slot_;
  Grid values_;
  std::optional<SlotGrid> scale_;
  std::optional<SlotGrid> zero_point_;
  PassKernel dequantize_;
};

}  // namespace keirin::engines
