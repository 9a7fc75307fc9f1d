// The end of a quantised layer's epilogue, as one pass from sums to bytes. The one Epilogue would
// take up to five, which for a layer with few input channels is as long as its products take.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

/// Stores the sums as 8-bit integers or, with a residual of such integers,
/// round(sum) * factor + residual * residual_factor + offset.
class Requantizer {
 public:
  /// Nothing unless that is all that is left of the problem's epilogue.
  static std::optional<Requantizer> of(const Problem& problem, const GridAxes& axes,
                                       InstructionSet set);

  /// Does nothing, and returns false, if the rectangle is not whole vectors of evenly spaced rows.
  bool finish(const Arguments& arguments, const Rect& rect, ConstBlock sums) const;

  struct Call {
    ConstBlock sums;
    std::int64_t rows;
    std::int64_t columns;
    BlockOf<std::byte> result;
    BlockOf<std::byte> residual;
    float factor;
    float residual_factor;
    float offset;
  };

 private:
  Requantizer(SlotGrid result, InstructionSet set) : result_(result), set_(set) {}
  bool match_residual(const Problem& problem, const GridAxes& axes);

  SlotGrid result_;
  InstructionSet set_;
  std::optional<SlotGrid> residual_;
  // Slots of one f32 each.
  int factor_ = -1;
  int residual_factor_ = -1;
  int offset_ = -1;
};

}  // namespace keirin::engines
