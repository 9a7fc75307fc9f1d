// The one epilogue: a problem's pointwise steps, as vector passes over a block that is in L1, and
// the converting store of the result.
#pragma once

#include "engines/cpu/simd/pass.hpp"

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
  /// Where a kernel may write this rectangle itself, and skip `finish`. Null if it may not.
  Block plain_block(const Arguments& arguments, const Rect& rect) const {
    if (!passes_.empty() || !result_.is_block(rect)) return {};
    return result_.block_at(arguments.buffers[result_slot_], rect);
  }
  /// Whether the result or an extra operand is transposed, which is best done in square blocks.
  bool transposes() const { return transposes_; }

 private:
  /// Where a pass finds an argument.
  struct Input {
    Value::Source source = Value::Source::anchor;
    int index = 0;  ///< Into `extras_`, or the buffer that holds an earlier pass's values.
  };
  struct Pass {
    PassKernel kernel = nullptr;
    float alpha = 0;
    float beta = 0;
    int arity = 0;
    std::array<Input, max_pass_inputs> inputs = {};
    int buffer = 0;  ///< For its values.
  };

  int extra_for(int slot, const Problem& problem, const GridAxes& axes, InstructionSet set);
  bool fits_buffers(const Rect& rect) const;
  void finish_chunk(const Arguments& arguments, const Rect& rect, ConstBlock block) const;

  Grid result_;
  int result_slot_;
  std::vector<Pass> passes_;
  std::vector<SlotGrid> extras_;
  std::int64_t chunk_floats_ = 0;  ///< The size of each buffer.
  bool transposes_;
};

}  // namespace keirin::engines
