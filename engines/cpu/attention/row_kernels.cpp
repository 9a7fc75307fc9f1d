#include "engines/cpu/attention/row_kernels.hpp"

#include "engines/cpu/simd/tasks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/attention/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/codecs-inl.h"
#include "engines/cpu/simd/math-inl.h"
#include "engines/cpu/simd/unroll-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

using math::exp_no_overflow;
using math::infinity;

/// Scales and masks the visible scores, fills their last vector with -inf and clears the rest.
/// Returns the largest. That may miss a NaN, which reaches the result through its weight.
HWY_INLINE float prepare(const ScoreRow& row) {
  const Vector scale = splat(row.scale);
  Vector largest = splat(-infinity);
  for_each_vector(row.visible, [&](std::int64_t key, auto part) KEIRIN_VECTOR_LAMBDA {
    const Vector product = hn::Load(floats, row.scores + key);
    Vector score = product * scale;
    if (row.mask) {
      const Vector mask = part.load(row.mask + key);
      score = row.mask_is_boolean ? hn::IfThenElse(mask == splat(0), splat(-infinity), score)
                                  : hn::IfThenElse(mask <= splat(hiding_mask), mask,
                                                   hn::MulAdd(product, scale, mask));
    }
    const Vector padded = part.pad(score, splat(-infinity));
    hn::Store(padded, floats, row.scores + key);
    largest = at_least(padded, largest);
  });
  for (std::int64_t key = round_up(row.visible, lanes); key < row.keys; key += lanes) {
    hn::Store(splat(0), floats, row.scores + key);
  }
  return hn::ReduceMax(floats, largest);
}

/// What to subtract from scores before the exponential. If they are all -inf, that would be NaN.
HWY_INLINE Vector shift_for(float max) { return splat(max == -infinity ? 0 : max); }

/// Adds halves, and then halves of those. Rotating the lanes does not change the bits of that, so
/// padding before a sequence does not change its sum.
template <class Tag>
HWY_INLINE float sum_of_lanes(Tag /*tag*/, hn::Vec<Tag> values) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return hn::GetLane(values);
  } else {
    const hn::Half<Tag> half;
    return sum_of_lanes(half, hn::LowerHalf(half, values) + hn::UpperHalf(half, values));
  }
}

float weigh(const ScoreRow& shared, RunningSoftmax& softmax) {
  const ScoreRow row = shared;  // The stores cannot alias a copy, so it stays in registers.
  const float max = std::max(softmax.max, prepare(row));
  const Vector shift = shift_for(max);
  Vector sum = splat(0);
  for (std::int64_t key = 0; key < row.visible; key += lanes) {
    const Vector weight = exp_no_overflow(hn::Load(floats, row.scores + key) - shift);
    hn::Store(weight, floats, row.scores + key);
    sum += weight;
  }
  const float shrink = hn::GetLane(exp_no_overflow(splat(softmax.max) - shift));
  softmax = {max, softmax.sum * shrink + sum_of_lanes(floats, sum)};
  return shrink;
}

void differentiate(const ScoreRow& shared, float log_sum_exp, float mean_slope, float* slopes) {
  const ScoreRow row = shared;
  prepare(row);
  const Vector shift = splat(log_sum_exp == -infinity ? infinity : log_sum_exp);
  std::int64_t key = 0;
  for (; key < row.visible; key += lanes) {
    const Vector probability = exp_no_overflow(hn::Load(floats, row.scores + key) - shift);
    const Vector slope = (hn::Load(floats, slopes + key) - splat(mean_slope)) * splat(row.scale);
    hn::Store(probability, floats, row.scores + key);
    hn::Store(hn::IfThenZeroElse(probability == splat(0), probability * slope), floats,
              slopes + key);
  }
  for (; key < row.keys; key += lanes) hn::Store(splat(0), floats, slopes + key);
}

void merge(RunningSoftmax& softmax, float* values, RunningSoftmax other, const float* other_values,
           std::int64_t count) {
  const float max = std::max(softmax.max, other.max);
  const Vector share = exp_no_overflow(splat(softmax.max) - shift_for(max));
  const Vector other_share = exp_no_overflow(splat(other.max) - shift_for(max));
  softmax = {max, softmax.sum * hn::GetLane(share) + other.sum * hn::GetLane(other_share)};
  for_each_vector(count, [&](std::int64_t index, auto part) KEIRIN_VECTOR_LAMBDA {
    const Vector own = part.load(values + index) * share;
    part.store(hn::MulAdd(part.load(other_values + index), other_share, own), values + index);
  });
}

void scale(float* values, std::int64_t count, float factor) {
  for_each_vector(count, [&](std::int64_t index, auto part) KEIRIN_VECTOR_LAMBDA {
    part.store(part.load(values + index) * splat(factor), values + index);
  });
}

void divide(float* values, std::int64_t count, float divisor) {
  for_each_vector(count, [&](std::int64_t index, auto part) KEIRIN_VECTOR_LAMBDA {
    part.store(part.load(values + index) / splat(divisor), values + index);
  });
}

/// The tile's columns are `apart`, so that each goes on through memory in the next tile. Keys are
/// short, so the neighbouring ones that matmul's dot kernel takes would make one stream, which is
/// slower from memory than four.
template <class Codec, int height, int width>
HWY_INLINE void dot_tile(const StreamedProduct& dots, std::int64_t row, std::int64_t column,
                         std::int64_t apart) {
  using Code = typename Codec::Code;
  const Code* right = static_cast<const Code*>(dots.right) + column * dots.right_pitch;
  constexpr int columns_ahead = 4;  // A few kilobytes in all, to cover the memory's latency.
  Vector sums[height * width];
  HWY_UNROLL(8)
  for (Vector& sum : sums) sum = splat(0);
  for_each_vector(dots.depth, [&](std::int64_t index, auto part) KEIRIN_VECTOR_LAMBDA {
    HWY_UNROLL(4)
    for (int c = 0; c < width; ++c) {
      const Code* from = right + c * apart * dots.right_pitch + index;
      __builtin_prefetch(from + columns_ahead * dots.right_pitch, 0, 2);
      const Vector term = Codec::decode(part.load(from));
      HWY_UNROLL(2)
      for (int r = 0; r < height; ++r) {
        const Vector factor = part.load(dots.left.row(row + r) + index);
        sums[r * width + c] = hn::MulAdd(factor, term, sums[r * width + c]);
      }
    }
  });
  HWY_UNROLL(8)
  for (int at = 0; at < height * width; ++at) {
    float& result = dots.result.row(row + at / width)[column + at % width * apart];
    result = hn::ReduceSum(floats, sums[at]) + (dots.accumulates ? result : 0);
  }
}

template <class Codec>
void dots_of(const StreamedProduct& shared) {
  constexpr int width = 4;  // With two rows, enough independent sums for the multiplier's latency.
  const StreamedProduct dots = shared;
  const std::int64_t apart = dots.columns / width;
  for (std::int64_t column = 0; column < apart; ++column) {
    std::int64_t row = 0;
    for (; row + 2 <= dots.rows; row += 2) dot_tile<Codec, 2, width>(dots, row, column, apart);
    if (row < dots.rows) dot_tile<Codec, 1, width>(dots, row, column, apart);
  }
  for (std::int64_t column = apart * width; column < dots.columns; ++column) {
    for (std::int64_t row = 0; row < dots.rows; ++row) dot_tile<Codec, 1, 1>(dots, row, column, 0);
  }
}

void dots(Type type, const StreamedProduct& call) {
  if (type == f32) return dots_of<F32Codec>(call);
  if (type == bf16) return dots_of<Bf16Codec>(call);
  dots_of<F16Codec>(call);
}

/// Adds `count` rows of the right factor, which are `apart` for the reason that `dot_tile` gives.
/// Their weights stay in registers, and the sums in L1.
template <class Codec, int height, int count>
HWY_INLINE void combining_tile(const StreamedProduct& product, std::int64_t row, std::int64_t step,
                               std::int64_t apart) {
  using Code = typename Codec::Code;
  constexpr std::int64_t bytes_ahead = 768;
  const Code* right = static_cast<const Code*>(product.right) + step * product.right_pitch;
  const std::int64_t ahead = product.columns * sizeof(Code) > bytes_ahead
                                 ? bytes_ahead / sizeof(Code)
                                 : 3 * product.right_pitch;
  Vector weights[height * count];
  KEIRIN_UNROLL
  for (int at = 0; at < height * count; ++at) {
    weights[at] = splat(product.left.row(row + at / count)[step + at % count * apart]);
  }
  for_each_vector(product.columns, [&](std::int64_t index, auto part) KEIRIN_VECTOR_LAMBDA {
    Vector sums[height];
    KEIRIN_UNROLL
    for (int r = 0; r < height; ++r) sums[r] = part.load(product.result.row(row + r) + index);
    KEIRIN_UNROLL
    for (int each = 0; each < count; ++each) {
      const Code* from = right + each * apart * product.right_pitch + index;
      if (row == 0) __builtin_prefetch(from + ahead);
      const Vector term = Codec::decode(part.load(from));
      KEIRIN_UNROLL
      for (int r = 0; r < height; ++r)
        sums[r] = hn::MulAdd(weights[r * count + each], term, sums[r]);
    }
    KEIRIN_UNROLL
    for (int r = 0; r < height; ++r) part.store(sums[r], product.result.row(row + r) + index);
  });
}

template <class Codec>
void combine_rows_of(const StreamedProduct& shared) {
  constexpr int streams = 4;  // With three rows, their weights take 12 of 16 registers.
  const StreamedProduct product = shared;
  for (std::int64_t row = 0; !product.accumulates && row < product.rows; ++row) {
    std::fill_n(product.result.row(row), product.columns, 0.F);
  }
  const std::int64_t apart = product.depth / streams;
  for (std::int64_t step = 0; step < apart; ++step) {
    std::int64_t row = 0;
    for (; row + 3 <= product.rows && row + 4 != product.rows; row += 3)
      combining_tile<Codec, 3, streams>(product, row, step, apart);
    for (; row + 2 <= product.rows; row += 2)
      combining_tile<Codec, 2, streams>(product, row, step, apart);
    if (row < product.rows) combining_tile<Codec, 1, streams>(product, row, step, apart);
  }
  for (std::int64_t step = apart * streams; step < product.depth; ++step) {
    for (std::int64_t row = 0; row < product.rows; ++row)
      combining_tile<Codec, 1, 1>(product, row, step, 0);
  }
}

void combine_rows(Type type, const StreamedProduct& call) {
  if (type == f32) return combine_rows_of<F32Codec>(call);
  if (type == bf16) return combine_rows_of<Bf16Codec>(call);
  combine_rows_of<F16Codec>(call);
}

constexpr AttentionKernels attention_table = {weigh,  differentiate, merge,       scale,
                                              divide, dots,          combine_rows};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

void mark_hidden(const ScoreRow& row, float peak, float* weights) {
  std::fill(weights + row.visible, weights + row.keys, hidden_weight);
  for (std::int64_t key = 0; row.mask && key < row.visible; ++key) {
    const float mask = row.mask[key];
    const bool hides = row.mask_is_boolean ? mask == 0
                                           : mask == -std::numeric_limits<float>::infinity() ||
                                                 is_eclipsed(mask, peak);
    if (hides) weights[key] = hidden_weight;
  }
}

const AttentionKernels& attention_kernels(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, attention_table);
}

}  // namespace keirin::engines
#endif
