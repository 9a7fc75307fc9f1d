// Exact sums from an instruction that saturates.
//
// Without a dot product, the quickest way to multiply bytes adds two products in 16 bits. That
// saturates only if two neighbouring weights have one sign and exceed 128 together, which in a
// trained network few do. Packing moves the second of each such pair into a correction: one more
// step for that vector of columns, which is zero elsewhere.
#pragma once

#include "engines/cpu/gemm/tile.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

/// Where the corrections lie in a packing that starts with panels, as [batch][panel][step].
class CorrectionTable {
 public:
  /// The table begins after `offset` bytes, and ends the packing.
  CorrectionTable(std::int64_t offset, std::int64_t batches, std::int64_t columns,
                  std::int64_t steps, const TileKernels& kernels);

  std::int64_t end() const { return fits_at_ + sizeof(bool); }
  /// Moves them out of the panels, unless there are so many that they would not pay.
  void extract(std::byte* packed) const;
  /// Adds them to the weights in `block`, which are a rectangle of the panels that starts a vector.
  void add_back(const std::byte* packed, std::int64_t batch, const Rect& rect, Block block) const;
  Corrections at(const std::byte* packed, std::int64_t batch, std::int64_t column) const;

 private:
  TileKernels kernels_;
  std::int64_t batches_;
  std::int64_t vectors_;  // In a batch.
  std::int64_t steps_;
  std::int64_t capacity_;
  std::int64_t weights_at_;
  std::int64_t starts_at_;
  std::int64_t steps_at_;
  std::int64_t fits_at_;
};

/// Runs `corrected`, whose packing ends with such a table, if the weights turn out to fit it, and
/// `otherwise` if not. Both have a Recipe as their detail.
Config corrected_if_few(const Config& corrected, const Config& otherwise);

}  // namespace keirin::engines
