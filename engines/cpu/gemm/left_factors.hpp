// Getting the rows of a left factor into the form that the tile reads.
#pragma once

#include "engines/cpu/gemm/contraction.hpp"
#include "engines/cpu/simd/source.hpp"

namespace keirin::engines {

/// A Source that loads in the left factor's type. Only x is ever loaded as integers.
class LeftSource {
 public:
  LeftSource(const Problem& problem, Role role, const GridAxes& axes, InstructionSet set,
             Arithmetic arithmetic);

  /// Fills the last step of each row with zeros, if the pitch leaves room for it.
  void load(const Arguments& arguments, const Rect& rect, LeftBlock block) const;
  /// What a real zero would be, once loaded: a byte, if its zero point has the type of x.
  std::int32_t stored_zero(const Arguments& arguments) const;
  /// For bytes with at most one zero point, which is an integer.
  ByteShift byte_shift(const Arguments& arguments) const;

  /// Of rows as the tile reads them.
  LeastMagnitude least_in(const Rows& left, std::int64_t rows, std::int64_t steps) const {
    return kernels_->least_in(left, rows, steps);
  }

  const Grid& grid() const { return source_.grid(); }
  /// Whether the tensor's elements are already what the tile multiplies.
  bool is_ready() const { return ready_; }
  std::int64_t step_depth() const { return kernels_->step_depth; }
  std::int64_t steps_for(std::int64_t depth) const { return ceil_div(depth, step_depth()); }
  /// Roughly what loading one step takes.
  double step_cycles() const;

 private:
  void load_bytes(const Arguments& arguments, const Rect& rect, LeftBlock block) const;
  void load_through_floats(const Arguments& arguments, const Rect& rect, LeftBlock block) const;

  Role role_;
  Source source_;
  const TileKernels* kernels_;
  bool quads_;
  int offset_;  // From a byte of the tensor's signedness to one of the tile's.
  std::optional<Type> zero_point_type_;
  bool ready_;
  bool has_byte_rows_;  // Whether `shift_bytes` can load them, with no floats between.
};

/// The rows of a matrix, where they lie if the tile can read them there, and otherwise copied to
/// scratch a block at a time.
std::unique_ptr<LeftFactor> matrix_rows(const Problem& problem, Role role, const BatchAxes& axes,
                                        InstructionSet set, Arithmetic arithmetic);

}  // namespace keirin::engines
