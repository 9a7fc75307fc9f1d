// The end of a quantised layer's epilogue, as one pass from sums to bytes. The one Epilogue would
// take up to five, which for a layer with few input channels is as long as its products take.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

/// Stores as 8-bit integers the sums, or round(sum) + offset or, with a residual of such integers,
/// round(sum) * factor + residual * residual_factor + offset.
class Requantizer {
 public:
  /// Nothing unless that is all that is left of the problem's epilogue.
  static std::optional<Requantizer> of(const Problem& problem, const GridAxes& axes,
                                       InstructionSet set);

  /// Does nothing, and returns false, if the rectangle is not whole vectors of evenly spaced rows.
  bool finish(const Arguments& arguments, const Rect& rect, ConstBlock sums) const;

  enum class Kind : std::uint8_t { plain, offset, residual };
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
  bool match(const Problem& problem, const GridAxes& axes);

  SlotGrid result_;
  InstructionSet set_;
  Kind kind_ = Kind::plain;
  std::optional<SlotGrid> residual_;
  // Slots of one value each.
  int factor_ = -1;
  int residual_factor_ = -1;
  int offset_ = -1;
};

}  // namespace keirin::engines
