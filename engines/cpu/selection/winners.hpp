// The outputs of top-k and of argmax, from the positions of the elements that won.
#pragma once

#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

class Winners {
 public:
  /// The most lines of one call.
  static constexpr std::int64_t most_lines = 128;

  /// `lines` are all axes but `axis`, in the order in which they count the lines.
  Winners(const Problem& problem, const Dims& lines, int axis, InstructionSet set);

  /// The position of a line's winner of some rank is `positions[line * line_step + rank *
  /// rank_step]`, where the first of these lines counts as 0.
  template <class Key>
  void write(const Arguments& arguments, Range lines, const Key* positions, std::int64_t line_step,
             std::int64_t rank_step) const;

 private:
  /// Writes a rectangle of the outputs, whose positions are a block of s64.
  void write_values(const Arguments& arguments, const Rect& rect, ConstBlock positions) const;

  std::int64_t k_;
  bool ranks_are_columns_;  ///< As the result lies. Otherwise the lines are its columns.
  GridAxes axes_;
  bool has_values_;
  std::optional<SlotGrid> indices_;
  Walk x_lines_;
  std::int64_t x_stride_;
  int bits_;
  Grid tile_;
  Epilogue epilogue_;
};

}  // namespace keirin::engines
