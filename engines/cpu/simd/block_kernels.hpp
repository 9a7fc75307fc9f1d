// The vector code under Grid: conversions of adjacent elements, broadcasts and transposes.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

/// A rectangle of a tensor whose rows, and whose columns, are evenly spaced. All in elements.
struct Patch {
  std::int64_t offset = 0;
  std::int64_t rows = 0;
  std::int64_t row_stride = 0;
  std::int64_t columns = 0;
  std::int64_t column_stride = 1;
};

struct BlockKernels {
  Type type;
  int bits;
  /// For patches whose columns are adjacent.
  void (*load)(const void* tensor, const Patch& patch, Block block);
  void (*store)(void* tensor, const Patch& patch, ConstBlock block);
  /// Fills each row with the value in the same row of the one column `values`.
  void (*repeat)(ConstBlock values, std::int64_t rows, std::int64_t columns, Block block);
  /// `rows` and `columns` are those of `from`, which `to` does not overlap.
  void (*transpose)(ConstBlock from, std::int64_t rows, std::int64_t columns, Block to);
};

/// Null for types of 64 bits.
const BlockKernels* block_kernels(Type type, InstructionSet set);

}  // namespace keirin::engines
