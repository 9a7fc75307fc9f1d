// How long a sum of 8-bit products may stay in s32.
//
// A contraction of plain integers wraps there, as its type says. One of dequantised integers is a
// sum of floats, and must not: 70,000 terms of 255 by 127 are 2,266,950,000. Where that could
// happen, each block of the depth starts from zero, and the blocks are added up in 64 bits.
#pragma once

#include "engines/cpu/gemm/blocking.hpp"

namespace keirin::engines {

class IntegerSums {
 public:
  /// The most terms in a block of a sum that is added up in 64 bits.
  static constexpr std::int64_t block_terms = 2048;

  /// The problem is as the engine was asked it, with its scales.
  IntegerSums(const Problem& problem, std::int64_t terms);

  bool outgrow_s32() const { return outgrow_s32_; }
  bool may_refuse_zero_points() const { return has_wide_zero_point_; }
  /// A zero point of s32 is data, so only a run can tell whether its factor fits in s16 and the
  /// sums in s32. Throws if not, among the zero points that have a buffer.
  void check_zero_points(const Arguments& arguments) const;

 private:
  bool outgrow_s32_ = false;
  bool has_wide_zero_point_ = false;
  std::int64_t largest_zero_point_ = 0;
};

/// Adds a block's s32 sums to totals that have the same pitch.
void add_to_totals(ConstBlock sums, std::int64_t rows, std::int64_t columns, std::int64_t* totals);
/// Gives the totals back as floats, or saturated to s32.
void take_totals(const std::int64_t* totals, std::int64_t rows, std::int64_t columns, Type type,
                 Block sums);

}  // namespace keirin::engines
