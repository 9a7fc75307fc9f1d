// Any tensor, of any type and strides, as a matrix from which blocks of floats are loaded and to
// which they are stored. This is how one f32 kernel serves every type and layout. The exception is
// f64 and s64, which are not converted: in a block, each element takes the room of two floats.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/simd/target.hpp"

namespace keirin::engines {

/// Which axes count the rows and which the columns, each list from slowest to fastest. An axis in
/// neither list stays at index 0.
struct GridAxes {
  Dims rows;
  Dims columns;
};

struct Rect {
  std::int64_t row = 0;
  std::int64_t rows = 0;
  std::int64_t column = 0;
  std::int64_t columns = 0;
};

/// Rows of adjacent floats, `pitch` floats apart.
template <class Float>
struct BlockOf {
  Float* data = nullptr;
  std::int64_t pitch = 0;

  Float* row(std::int64_t index) const { return data + index * pitch; }
  operator BlockOf<const Float>() const { return {data, pitch}; }
};
using Block = BlockOf<float>;
using ConstBlock = BlockOf<const float>;

/// Several axes walked as one index. Axes that strides allow to merge are merged.
class Walk {
 public:
  /// Each dimension of `spec` divides that of `dims`, and an element repeats to fill its group.
  /// Strides may be negative.
  Walk(const TensorSpec& spec, const Dims& dims, const Dims& axes);
  Walk(const TensorSpec& spec, const Dims& axes) : Walk(spec, spec.dims, axes) {}

  /// Whether offset(index) is index * stride() throughout.
  bool linear() const { return levels_ == 1; }
  std::int64_t stride() const { return level_[0].stride; }
  /// Whether offset(index) is the index.
  bool is_adjacent() const { return linear() && stride() == 1; }
  /// How many indices from this one on are `stride()` apart.
  std::int64_t run(std::int64_t index) const {
    return level_[0].extent - (linear() ? index : index % level_[0].extent);
  }
  /// In elements.
  std::int64_t offset(std::int64_t index) const {
    std::int64_t sum = 0;
    for (int level = 0; level + 1 < levels_; ++level) {
      sum += index % level_[level].extent * level_[level].stride;
      index /= level_[level].extent;
    }
    return sum + index * level_[levels_ - 1].stride;
  }
  /// Whether `count` indices from this one on are all `stride()` apart.
  bool even(std::int64_t index, std::int64_t count) const {
    return linear() || count <= run(index);
  }
  /// Whether they all have one offset.
  bool repeats(std::int64_t index, std::int64_t count) const {
    return stride() == 0 && even(index, count);
  }

 private:
  struct Level {
    std::int64_t extent;
    std::int64_t stride;
  };
  void append(Level slower);

  std::array<Level, std::size_t{2} * max_rank> level_;  // Fastest first.
  int levels_ = 0;
};

/// A block that is read, in which rows, columns or both may repeat without being stored again.
/// When columns repeat, each row has `max_lanes` floats filled with its value, and the step is 0.
struct Spread {
  const float* data = nullptr;
  std::int64_t pitch = 0;
  std::int64_t step = 1;

  const float* at(std::int64_t row, std::int64_t column) const {
    return data + row * pitch + column * step;
  }
};

struct BlockKernels;

/// Loads and stores touch nothing outside the rectangle, in the tensor or in the block. They are
/// vectorised when either the columns or the rows are adjacent in memory or broadcast.
class Grid {
 public:
  Grid(const TensorSpec& spec, const Dims& dims, const GridAxes& axes, InstructionSet set);
  Grid(const TensorSpec& spec, const GridAxes& axes, InstructionSet set)
      : Grid(spec, spec.dims, axes, set) {}

  void load(const void* tensor, const Rect& rect, Block block) const;
  void store(void* tensor, const Rect& rect, ConstBlock block) const;

  /// Whether the rectangle is a block as it lies in the tensor, which `block_at` then gives.
  bool is_block(const Rect& rect) const {
    return (type_ == f32 || width_ == 2) && columns_.stride() == 1 &&
           columns_.even(rect.column, rect.columns) && rows_.even(rect.row, rect.rows);
  }
  Block block_at(void* tensor, const Rect& rect) const {
    return {static_cast<float*>(tensor) + offset(rect.row, rect.column) * width_,
            rows_.stride() * width_};
  }
  /// The rectangle where it lies if it is a block, or else loaded into `buffer` with no gaps.
  ConstBlock view(const void* tensor, const Rect& rect, float* buffer) const;
  /// Likewise, but it loads what repeats only once. The buffer has room for rows of at least
  /// `max_lanes` columns.
  Spread spread(const void* tensor, const Rect& rect, float* buffer) const;

  Type type() const { return type_; }
  int width() const { return width_; }  ///< Of an element in a block, in floats.
  const Walk& rows() const { return rows_; }
  const Walk& columns() const { return columns_; }
  std::int64_t offset(std::int64_t row, std::int64_t column) const {
    return rows_.offset(row) + columns_.offset(column);
  }
  /// Whether each row is adjacent floats, which a kernel can use where they lie.
  bool has_float_rows() const { return type_ == f32 && columns_.is_adjacent(); }
  /// Whether loads and stores transpose, and so are best at blocks of many rows.
  bool transposes() const { return columns_.stride() > 1 && rows_.stride() == 1; }

 private:
  Type type_;
  int width_;
  Walk rows_;
  Walk columns_;
  const BlockKernels* kernels_;
};

/// An operand of a problem as a Grid of the given dimensions, which its own divide.
struct SlotGrid {
  SlotGrid(int slot, const Grid& grid) : slot(slot), grid(grid) {}
  SlotGrid(const Problem& problem, int slot, const Dims& dims, const GridAxes& axes,
           InstructionSet set)
      : slot(slot), grid(problem.operands[slot].spec, dims, axes, set) {}
  SlotGrid(const Problem& problem, Role role, const GridAxes& axes, InstructionSet set)
      : SlotGrid(problem, problem.slot(role), problem[role].dims, axes, set) {}

  void* tensor(const Arguments& arguments) const { return arguments.buffers[slot]; }

  int slot;
  Grid grid;
};

/// Nothing if the problem lacks the role.
std::optional<SlotGrid> grid_for(const Problem& problem, Role role, const Dims& dims,
                                 const GridAxes& axes, InstructionSet set);

}  // namespace keirin::engines
