// A block of one head's keys or values, as the right factor of a product.
#pragma once

#include <cmath>

#include "engines/cpu/attention/row_kernels.hpp"
#include "engines/cpu/gemm/blocking.hpp"

namespace keirin::engines {

/// result (+)= left * right. With `accumulates`, the result is readable to the end of a vector.
struct HeadProduct {
  ConstBlock left;
  std::int64_t rows = 0;
  Block result;
  bool accumulates = false;
};

/// The tile on floats.
void multiply(const TileKernels& tile, const HeadProduct& product, const Panels& right,
              std::int64_t depth, std::int64_t columns);

/// Replaces each value that is not finite by 0. For each row that had one, it calls
/// `visit(row, removed)`, where `removed` has those values and zeros for the others, in `spare`.
void set_aside_non_finite(Block block, std::int64_t rows, std::int64_t columns, float* spare,
                          const auto& visit) {
  for (std::int64_t row = 0; row < rows; ++row) {
    float* const values = block.row(row);
    if (std::all_of(values, values + columns, [](float it) { return std::isfinite(it); })) continue;
    for (std::int64_t column = 0; column < columns; ++column) {
      spare[column] = std::isfinite(values[column]) ? 0 : std::exchange(values[column], 0);
    }
    visit(row, spare);
  }
}

/// Some keys of one key head, which is counted over the whole batch.
struct KeyBlock {
  const void* tensor = nullptr;
  std::int64_t head = 0;
  Range keys;
};

class HeadFactor {
 public:
  enum class Sum : std::uint8_t { over_features, over_keys };

  /// A factor that `streams` is read where it lies, in the order of its memory. Any other is
  /// packed.
  HeadFactor(const TensorSpec& spec, Sum sum, InstructionSet set, bool streams = false);

  /// Whether this tensor has a layout that can be streamed.
  static bool can_stream(const TensorSpec& spec);

  /// A block that is ready to be multiplied by.
  struct Ready {
    KeyBlock block;
    Panels packed = {};
  };

  std::int64_t scratch_floats(std::int64_t keys) const;
  Ready prepare(const KeyBlock& block, float* scratch) const;
  /// Multiplies by the first `keys` of the block.
  void multiply(const HeadProduct& product, const Ready& ready, std::int64_t keys) const;
  /// The same for a sum over keys that accumulates, but it leaves out the terms that `marks` has as
  /// hidden. Without a NaN or an infinity among them, it gives the bits of the packed product.
  void multiply_visible(const HeadProduct& product, ConstBlock marks, const Ready& ready,
                        std::int64_t keys, float* scratch) const;
  std::int64_t visible_scratch_floats() const;

 private:
  Rect rect_of(const KeyBlock& block) const;
  Panels pack(const void* tensor, const Rect& rect, float* panels) const;
  void stream(const HeadProduct& product, const void* tensor, const Rect& rect) const;

  Sum sum_;
  bool streams_;
  std::int64_t element_bytes_;
  std::int64_t keys_;
  std::int64_t features_;
  Grid grid_;  ///< Its rows are the terms of the sum.
  const TileKernels* tile_;
  const AttentionKernels* kernels_;
};

}  // namespace keirin::engines
