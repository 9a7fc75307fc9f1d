// Where the indices of a gather or a scatter point.
//
// Every kind of indexing moves the elements of one tensor (a gather's result, or a scatter's
// updates) from or to an indexed one (a gather's x, or a scatter's result). The offset in the
// indexed tensor is the sum of two parts: one that is linear in the moved element's own index, and
// one that is looked up. For `y[a, i, b] = x[a, indices[i], b]` with a dense x of [A, L, B]:
//
//   first_slice  has the strides [L * B, 0, 1], which give the offset were every index 0
//   entries      has the strides [0, 1, 0], which say where in the indices to look
//   looked up    is the index that is found there, times B
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/indexing/index_kernels.hpp"
#include "engines/cpu/simd/axes.hpp"

namespace keirin::engines {

/// The three specs have the dimensions of the moved tensor.
struct Addressing {
  explicit Addressing(const Problem& problem);

  /// Whether each of the three has these axes evenly spaced.
  bool can_merge(const Dims& axes) const;

  Indexing indexing = Indexing::slices;
  int axis = 0;  ///< Of the moved tensor. Only elements that differ along it alone can meet.
  TensorSpec moved;
  TensorSpec first_slice;
  TensorSpec entries;
};

inline std::int64_t read_index(Type type, const void* indices, std::int64_t offset) {
  return type == s64 ? static_cast<const std::int64_t*>(indices)[offset]
                     : static_cast<const std::int32_t*>(indices)[offset];
}

/// Reads a problem's indices. An entry is one index, or the coordinates of one slice, and is known
/// by its offset in the indices.
class Indices {
 public:
  Indices(const Problem& problem, const Addressing& addressing, InstructionSet set);

  /// Throws an error that names the first index outside its axis. The rest relies on this check.
  /// Returns whether each index is its own `offset`: none is negative, and they are s64 for a
  /// stride of 1.
  bool check(const Context& context) const;

  /// The largest `offset`, plus 1.
  std::int64_t reach() const;
  /// The part of an offset that is looked up.
  std::int64_t offset(const void* indices, std::int64_t entry) const {
    std::int64_t sum = 0;
    for (const auto& [length, stride] : axes_) {
      const std::int64_t index = read_index(spec_.type, indices, entry);
      sum += (index < 0 ? index + length : index) * stride;
      entry += coordinate_step_;
    }
    return sum;
  }

  /// Makes offsets[i] that of the entry `first + i * entry_step`, plus i * step.
  void offsets(const void* indices, std::int64_t first, std::int64_t entry_step, std::int64_t step,
               std::span<std::int64_t> offsets) const;

 private:
  bool are_valid(const Context& context, bool may_be_negative) const;
  bool are_valid(const void* indices, std::int64_t begin, std::int64_t end,
                 bool may_be_negative) const;
  void name_invalid(const void* indices) const;

  OpKind kind_;
  TensorSpec spec_;
  std::vector<PickedAxis> axes_;  ///< One for each coordinate.
  std::int64_t coordinate_step_;
  std::int64_t distinct_entries_;  ///< Those that are broadcast count once.
  Walk distinct_;
  IndexKernels kernels_;
};

}  // namespace keirin::engines
