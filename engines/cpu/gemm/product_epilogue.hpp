// The epilogue of a kernel that holds its sums in registers. The chain of steps that starts at
// the sums is done there, as far as it fits a TileEpilogue, and the rest by the one Epilogue.
#pragma once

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
  ProductEpilogue(Problem problem, const BatchAxes& axes, InstructionSet set,
                  bool sums_integers = false);

  /// The scratch that `prepare` needs for so many columns.
  std::int64_t scratch_floats(std::int64_t columns) const {
    return std::ssize(column_values_) * round_up(columns, max_lanes);
  }

  /// The part for the registers, for a block of the stacked matrices that lies within one of them.
  TileEpilogue prepare(const Arguments& arguments, const Rect& rect, float* scratch) const;

  TileFeatures features() const { return features_; }
  /// Whether that part is all of it, the store included.
  bool ends_in_registers() const { return !rest_; }
  /// Where that part stores: to the result if it is all, and otherwise to `sums`.
  TypedBlock target(const Arguments& arguments, const Rect& rect, Block sums) const {
    return rest_ ? sums : result_->at(arguments, rect);
  }
  /// Does whatever is left after that.
  void finish(const Arguments& arguments, const Rect& rect, ConstBlock sums) const {
    if (rest_) rest_->finish(arguments, rect, sums);
  }
  /// Does both parts, to sums in memory, which it may overwrite.
  void complete(const Arguments& arguments, const Rect& rect, Block sums,
                const TileEpilogue& prepared) const;

 private:
  class Compiler;

  /// An operand whose rows within a matrix are evenly spaced.
  struct Matrix : SlotGrid {
    std::int64_t pitch;

    TypedBlock at(const Arguments& arguments, const Rect& rect) const {
      return TypedBlock(tensor(arguments), pitch, grid.type())
          .at(0, grid.offset(rect.row, rect.column));
    }
  };
  /// An operand that is the same for all rows, or else a number.
  struct ColumnValues {
    std::optional<SlotGrid> operand;
    bool is_negated = false;
    float number = 0;
  };
  /// An f32 operand of one element, which multiplies one row of the values by column.
  struct ColumnFactor {
    std::int64_t row;
    int slot;
  };

  const TileKernels& kernels_;
  std::vector<TileStep> steps_;
  std::vector<ColumnValues> column_values_;
  std::vector<ColumnFactor> column_factors_;
  std::optional<Matrix> residual_;
  TileFeatures features_ = 0;
  bool keeps_integers_;
  std::optional<Matrix> result_;  // If the tile stores it. Otherwise there is a rest.
  std::optional<Epilogue> rest_;
};

}  // namespace keirin::engines
