// Dot products of a few lines of floats with many lines that stream from memory.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

/// The lines of `right` that are taken at once.
inline constexpr int dot_tile_columns = 4;

/// sums[r][c] += the sum over i of left[r][i] * right[c][i].
struct LineProducts {
  ConstBlock left = {};
  const void* right = nullptr;
  std::int64_t right_pitch = 0;  ///< In elements.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Block sums = {};
};

using DotKernel = void (*)(const LineProducts& products);

/// For a right factor of this type. Null unless that is f32, bf16 or f16.
DotKernel dot_kernel(Type type, InstructionSet set);

}  // namespace keirin::engines
