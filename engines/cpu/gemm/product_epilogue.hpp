// The epilogue of a kernel that holds its sums in registers. The leading steps that fit a
// TileEpilogue are done there; the rest, and any conversion, by the one Epilogue.
#pragma once

#include "engines/cpu/gemm/requantizer.hpp"
#include "engines/cpu/gemm/tile.hpp"
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

/// A tensor as a batch of matrices.
struct BatchAxes {
  Dims batch;
  Dims rows;
  Dims columns;

  /// The matrices one below the other.
  GridAxes stacked() const;
};

/// Whether the epilogue would show it if sums of integers came to it as floats.
bool needs_whole_sums(const Problem& problem);

class ProductEpilogue {
 public:
  ProductEpilogue(const Problem& problem, const BatchAxes& axes, InstructionSet set,
                  bool sums_integers = false);

  /// The scratch that `prepare` needs for so many columns.
  std::int64_t scratch_floats(std::int64_t columns) const {
    return settings_.column_steps * round_up(columns, max_lanes);
  }

  /// The part for the registers, for a block of the stacked matrices that lies within one of them.
  TileEpilogue prepare(const Arguments& arguments, const Rect& rect, float* scratch) const;

  /// Whether that part is all of it, so that a kernel stores to `result` and skips `finish`.
  bool ends_in_registers() const { return ends_in_registers_; }
  Block result(const Arguments& arguments, const Rect& rect) const;
  void finish(const Arguments& arguments, const Rect& rect, ConstBlock block) const {
    if (requantizer_ && requantizer_->finish(arguments, rect, block)) return;
    rest_.finish(arguments, rect, block);
  }

 private:
  struct Extra {
    int slot;
    Grid grid;
    bool is_subtracted = false;
  };

  /// Takes the leading steps, and returns the epilogue that is left.
  Epilogue take_leading_steps(Problem problem, const BatchAxes& axes, InstructionSet set,
                              bool sums_integers);
  bool take(const Problem& problem, int index, const BatchAxes& axes, InstructionSet set);

  std::vector<Extra> column_values_;
  std::optional<Extra> residual_;
  std::int64_t residual_pitch_ = 0;
  TileEpilogue settings_;
  std::optional<Requantizer> requantizer_;
  Epilogue rest_;  // Making it sets the members above, so they must come first.
  std::int64_t result_pitch_;
  bool ends_in_registers_;
};

}  // namespace keirin::engines
