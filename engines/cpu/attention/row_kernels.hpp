// The vector code of attention that is not the contraction tile.
#pragma once

#include <bit>
#include <limits>

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

/// The products of one query with a block of keys, in scratch that is padded to whole vectors.
struct ScoreRow {
  float* scores = nullptr;
  const float* mask = nullptr;
  float scale = 1;
  std::int64_t visible = 0;  ///< The keys after these get weight 0.
  std::int64_t keys = 0;
  bool mask_is_boolean = false;  ///< It holds 1 and 0, and otherwise numbers to add.
};

/// Whether a score that took a mask's place loses to this one, the largest of its query.
inline bool is_eclipsed(float score, float peak) {
  return score <= hiding_mask && !(peak <= hiding_mask);
}

/// A weight of 0 would still let a NaN or an infinity through a product. So where one turns up, the
/// work is done again with this weight for each hidden pair, which is 0 but tells them from the
/// rest.
inline constexpr float hidden_weight = -0.0F;

inline bool is_hidden(float weight) {
  return std::bit_cast<std::uint32_t>(weight) == std::bit_cast<std::uint32_t>(hidden_weight);
}

/// Gives `hidden_weight` to each key that the query does not see. `peak` is its largest score.
void mark_hidden(const ScoreRow& row, float peak, float* weights);

/// The softmax of one query over the keys so far.
struct RunningSoftmax {
  float max = -std::numeric_limits<float>::infinity();
  float sum = 0;  ///< Of e^(score - max).
};

/// A product of a few rows by a right factor as it is stored, in f32, bf16 or f16.
struct StreamedProduct {
  ConstBlock left;
  const void* right = nullptr;
  std::int64_t right_pitch = 0;  ///< In elements.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Block result;
  bool accumulates = false;
};

struct AttentionKernels {
  /// Turns scores into weights e^(score - max), and returns the factor by which the new maximum
  /// shrinks what was summed before.
  float (*weigh)(const ScoreRow& row, RunningSoftmax& softmax);
  /// Turns scores into probabilities, and `slopes` from their gradients into those of the products.
  /// `mean_slope` is the sum of probability times gradient over all keys.
  void (*differentiate)(const ScoreRow& row, float log_sum_exp, float mean_slope, float* slopes);
  /// Adds to a query's softmax and weighted values those over other keys.
  void (*merge)(RunningSoftmax& softmax, float* values, RunningSoftmax other,
                const float* other_values, std::int64_t count);
  void (*scale)(float* values, std::int64_t count, float factor);
  void (*divide)(float* values, std::int64_t count, float divisor);
  /// result[r][c] += the sum over i of left[r][i] * right[c][i].
  void (*dots)(Type type, const StreamedProduct& product);
  /// The same with right[i][c].
  void (*combine_rows)(Type type, const StreamedProduct& product);
};

const AttentionKernels& attention_kernels(InstructionSet set);

}  // namespace keirin::engines
