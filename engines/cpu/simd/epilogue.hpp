// The one epilogue: a problem's pointwise steps, as vector passes over a block that is in L1, and
// the converting store of the result.
#pragma once

#include "engines/cpu/simd/pass_list.hpp"

namespace keirin::engines {

class Epilogue {
 public:
  /// `axes` is how the kernel sees the result as a matrix.
  Epilogue(const Problem& problem, const GridAxes& axes, InstructionSet set, Anchor anchor = {});

  /// Takes what the operation computed for `rect` through the steps, and stores it. The block may
  /// have any size. An element of an extra operand is read before that of the result is written,
  /// so the two may be one buffer.
  void finish(const Arguments& arguments, const Rect& rect, ConstBlock block) const;

  const Grid& result() const { return result_; }
  /// Where a kernel may write this rectangle itself, and skip `finish`. Null if it may not.
  Block plain_block(const Arguments& arguments, const Rect& rect) const {
    if (!passes_.empty() || !result_.is_block(rect)) return {};
    return result_.block_at(arguments.buffers[result_slot_], rect);
  }
  /// Whether the result or an extra operand is transposed, which is best done in square blocks.
  bool transposes() const { return transposes_; }

 private:
  Epilogue(const Problem& problem, const GridAxes& axes, InstructionSet set, PassList list);

  bool fits_buffers(const Rect& rect) const;
  void finish_chunk(const Arguments& arguments, const Rect& rect, ConstBlock block) const;

  Grid result_;
  int result_slot_;
  std::vector<Pass> passes_;
  std::vector<SlotGrid> extras_;
  int anchor_width_;
  std::int64_t buffer_floats_;
  std::int64_t chunk_elements_;  ///< What a buffer holds of the widest lanes.
  bool transposes_;
};

}  // namespace keirin::engines
