// An input of a problem as a Grid, dequantised as it is loaded.
#pragma once

#include "engines/cpu/simd/pass.hpp"

namespace keirin::engines {

class Source {
 public:
  /// Applies whichever of the role's scale and zero point the problem has.
  Source(const Problem& problem, Role role, const GridAxes& axes, InstructionSet set);

  void load(const Arguments& arguments, const Rect& rect, Block block) const;

  const Grid& grid() const { return values_; }
  bool quantized() const { return scale_ || zero_point_; }
  /// Whether a kernel can use the rows where they lie.
  bool has_float_rows() const { return values_.has_float_rows() && !quantized(); }

 private:
  void dequantize(const Arguments& arguments, const Rect& rect, Block block) const;

  Role role_;
  Grid values_;
  std::optional<Grid> scale_;
  std::optional<Grid> zero_point_;
  PassKernel dequantize_;
};

}  // namespace keirin::engines
