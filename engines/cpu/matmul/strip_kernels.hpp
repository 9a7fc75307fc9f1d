// Quantised weights as they are packed, and the vector code that reads them.
//
// A strip is two vectors' worth of columns, as a run of groups along the depth. A group holds its
// words, then its scales, then its zero points, so that a strip is one stream. A word has 32 bits
// for each column: 8 or 4 consecutive weights, biased to be unsigned, the first at the low end.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

inline constexpr int strip_vectors = 2;
/// This many bytes after the last strip may be read.
inline constexpr std::int64_t strip_overread = 2;

/// One value for each column of a group.
struct GroupValues {
  std::optional<Type> type = {};  ///< f32, bf16 or f16, or nothing if there are none.
  std::int64_t at = 0;    ///< Bytes from the start of the strip to those of its first group.
  std::int64_t step = 0;  ///< And from those to the next group's.
};

struct StripFormat {
  int bits = 0;
  float bias = 0;
  std::int64_t group_depth = 0;
  GroupValues scales = {};
  GroupValues zero_points = {};
  std::int64_t words_bytes = 0;  ///< In a group.
  std::int64_t group_bytes = 0;  ///< From the words of one group to the next's.
  std::int64_t strip_bytes = 0;
};

/// Some consecutive groups of one.
struct Strip {
  StripFormat format;
  const std::byte* data;
  std::int64_t groups;
  /// From a word to what should be fetched meanwhile: far enough to cover the memory's latency.
  std::int64_t ahead = 4096;
  std::int64_t scales_ahead = ahead;
};

struct StripKernels {
  /// Makes words of `depth` rows of a strip's stored values.
  void (*pack)(ConstBlock values, std::int64_t depth, float bias, std::byte* words);
  /// Writes the real weights as floats, a row for each step of the depth.
  void (*unpack)(const Strip& strip, Block weights);
  /// Adds the products of these rows with the real weights to `sums`.
  void (*multiply)(ConstBlock left, std::int64_t rows, const Strip& strip, Block sums);
};

/// For weights of 4 or 8 bits.
const StripKernels& strip_kernels(InstructionSet set, int bits);

}  // namespace keirin::engines
