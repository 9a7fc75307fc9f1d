// Products of a strip of quantised weights with rows that have been rounded to bytes.
#pragma once

#include "engines/cpu/matmul/strip_kernels.hpp"

namespace keirin::engines {

/// `byte_block` consecutive elements of a row, as `values * scale`.
struct ByteBlock {
  std::array<std::int8_t, byte_block> values;  ///< In the order in which the weights are decoded.
  float scale;                                 ///< NaN if an element is not finite.
  float sum;                                   ///< Of the values.
};

inline constexpr int most_streamed_rows = 2;

struct ByteKernels {
  /// Rows lie in bands of so many. A band has the first block of each row, then the second.
  std::int64_t band_rows;
  /// Rounds one row, whose blocks go `band_rows` apart.
  void (*quantize)(const float* row, std::int64_t blocks, ByteBlock* to);
  /// Writes the products of the first rows of a band with the real weights of a whole strip.
  void (*multiply)(const ByteBlock* band, std::int64_t rows, const Strip& strip, Block sums);
  /// The same for up to `most_streamed_rows`, and `count` strips that are packed one after another.
  void (*stream)(const ByteBlock* band, std::int64_t rows, Strip first, std::int64_t count,
                 Block sums);
};

/// For weights of 4 or 8 bits. `quads` takes the instruction set's dot product of four bytes. Both
/// kinds give the same bits.
const ByteKernels& byte_kernels(InstructionSet set, int bits, bool quads);

}  // namespace keirin::engines
