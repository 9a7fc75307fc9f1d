// The one epilogue: a problem's pointwise steps, as vector passes over a block that is in L1, and
// the converting store of the result.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

class Epilogue {
 public:
  /// `axes` is how the kernel sees the result as a matrix.
  Epilogue(const Problem& problem, const GridAxes& axes, InstructionSet set);

  /// Takes what the operation computed for `rect` through the steps, and stores it. The block may
  /// have any size. An element of an extra operand is read before that of the result is written,
  /// so the two may be one buffer.
  void finish(const Arguments& arguments, const Rect& rect, ConstBlock block) const;

  const Grid& result() const { return result_; }
  /// Whether a kernel may write the result's rows itself, and skip `finish`.
  bool is_plain_store() const { return passes_.empty() && result_.has_float_rows(); }

 private:
  struct Pass {};
  Grid result_;
  std::vector<Pass> passes_;
};

}  // namespace keirin::engines
