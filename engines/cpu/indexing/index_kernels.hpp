// The vector code for runs of adjacent indices.
#pragma once

#include "engines/cpu/simd/target.hpp"

namespace keirin::engines {

/// An axis that indices pick from.
struct PickedAxis {
  std::int64_t length = 0;
  std::int64_t stride = 0;
};

/// Both take as many indices as fill whole vectors, from the one that is `first` after `indices`.
struct IndexKernels {
  /// Returns how many indices it found from `lowest` to below `length`. It stops at a vector that
  /// is not.
  std::int64_t (*count_valid)(const void* indices, std::int64_t first, std::int64_t count,
                              std::int64_t lowest, std::int64_t length);
  /// Makes offsets[i] that of index i along the axis, plus i * step. Returns how many it made.
  std::int64_t (*to_offsets)(const void* indices, std::int64_t first, PickedAxis axis,
                             std::int64_t step, std::span<std::int64_t> offsets);
};

/// For indices of s32 or s64.
IndexKernels index_kernels(Type type, InstructionSet set);

}  // namespace keirin::engines
