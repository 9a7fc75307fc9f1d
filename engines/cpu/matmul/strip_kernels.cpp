// A weight becomes a float with no shift and no conversion. A mask leaves its bits where they lie
// in the mantissa, under the exponent at which the lowest of them counts 1. That float is a power
// of two plus the weight, and one exact subtraction takes off both the power and the zero point.
// Taking the zero point out of the finished sum instead would cancel, and save no instruction.
#include "engines/cpu/matmul/strip_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/matmul/strip_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/cpu/matmul/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// 8 of 16 registers hold sums, which leaves room to decode.
constexpr int tallest_tile = 4;

/// Reads the words of one group. They are taken in halves, since a whole one overflows a mantissa.
template <int Bits>
class Decoder {
 public:
  static constexpr int steps = 32 / Bits;  ///< In a word.

  HWY_INLINE Decoder(const StripFormat& format, const std::byte* strip, std::int64_t group) {
    const StripRow zero_points = load_values(format.zero_points, strip, group, 0);
    KEIRIN_UNROLL
    for (int field = 0; field < fields; ++field) {
      const auto power = static_cast<float>(1 << (23 - Bits * field));
      masks_[field] = splat(power + ((1 << Bits) - 1));
      KEIRIN_UNROLL
      for (int v = 0; v < strip_vectors; ++v) {
        offsets_[field][v] = zero_points[v] + splat(format.bias) + splat(power);
      }
    }
  }

  /// Makes the next step read its constants from memory. GCC would rather spill a sum.
  HWY_INLINE void yield_registers() { asm volatile("" : "+m"(*this)); }

  /// The weights less their zero points. A word's steps come in order, and share `halves`.
  HWY_INLINE StripRow weights(const std::byte* word, int step, StripRow& halves) const {
    const int field = step % fields;
    StripRow row;
    KEIRIN_UNROLL
    for (int v = 0; v < strip_vectors; ++v) {
      if (field == 0) halves[v] = load_half(word + v * strip_vector_bytes + step * Bits / 8);
      row[v] = hn::And(halves[v], masks_[field]) - offsets_[field][v];
    }
    return row;
  }

 private:
  static constexpr int fields = steps / 2;

  /// With every bit of the exponent set, for a mask to choose from.
  static HWY_INLINE Vector load_half(const std::byte* half) {
    const auto bytes =
        hn::LoadU(hn::ScalableTag<std::uint8_t>(), reinterpret_cast<const std::uint8_t*>(half));
    return hn::Or(hn::BitCast(floats, bytes), splat(std::numeric_limits<float>::infinity()));
  }

  Vector offsets_[fields][strip_vectors];
  Vector masks_[fields];
};

template <int Bits>
void pack(ConstBlock values, std::int64_t depth, float bias, std::byte* words) {
  for (std::int64_t first = 0; first < depth; first += Decoder<Bits>::steps) {
    for (int v = 0; v < strip_vectors; ++v, words += strip_vector_bytes) {
      IntVector word = hn::Zero(ints);
      for (int step = 0; step < Decoder<Bits>::steps; ++step) {
        const Vector code = hn::LoadU(floats, values.row(first + step) + v * lanes) + splat(bias);
        word = word | hn::ShiftLeftSame(hn::ConvertTo(ints, code), step * Bits);
      }
      hn::StoreU(word, ints, reinterpret_cast<std::int32_t*>(words));
    }
  }
}

template <int Bits>
void unpack(const Strip& shared, Block weights) {
  const auto [format, data, groups, ahead, scales_ahead] =
      shared;  // The stores cannot alias a copy.
  for (std::int64_t index = 0; index < groups; ++index) {
    const std::byte* const group = data + index * format.group_bytes;
    const StripRow scales = load_values(format.scales, data, index, 1);
    const Decoder<Bits> decoder(format, data, index);
    for (const std::byte* word = group; word != group + format.words_bytes; word += word_bytes) {
      // The next strip's turn comes before the next group's.
      fetch_word(word, format.strip_bytes);
      StripRow halves;
      KEIRIN_UNROLL
      for (int step = 0; step < decoder.steps; ++step, weights.data += weights.pitch) {
        const StripRow row = decoder.weights(word, step, halves);
        KEIRIN_UNROLL
        for (int v = 0; v < strip_vectors; ++v) {
          hn::StoreU(row[v] * scales[v], floats, weights.data + v * lanes);
        }
      }
    }
  }
}

/// Sums each group unscaled. A low tile has two chains of sums, for the multiplier's latency.
template <int Bits, int Height>
void tile(ConstBlock left, const Strip& shared, Block totals) {
  constexpr int chains = Height <= tallest_tile / 2 ? 2 : 1;
  constexpr int size = Height * strip_vectors;
  const auto [format, data, groups, ahead, scales_ahead] = shared;
  const float* rows[Height];
  KEIRIN_UNROLL
  for (int r = 0; r < Height; ++r) rows[r] = opaque(left.row(r));
  std::int64_t first = 0;
  for (std::int64_t index = 0; index < groups; ++index) {
    const std::byte* const group = data + index * format.group_bytes;
    Decoder<Bits> decoder(format, data, index);
    Vector sums[chains * size];
    KEIRIN_UNROLL
    for (Vector& sum : sums) sum = splat(0);
    for (const std::byte* word = group; word != group + format.words_bytes; word += word_bytes) {
      fetch_word(word, ahead);
      StripRow halves;
      KEIRIN_UNROLL
      for (int step = 0; step < decoder.steps; ++step) {
        if constexpr (Height > 1) decoder.yield_registers();
        const StripRow weights = decoder.weights(word, step, halves);
        KEIRIN_UNROLL
        for (int at = 0; at < size; ++at) {
          Vector& sum = sums[step % chains * size + at];
          const Vector factor = splat(rows[at / strip_vectors][first + step]);
          sum = hn::MulAdd(factor, weights[at % strip_vectors], sum);
        }
      }
      first = opaque(first + decoder.steps);
    }
    fetch_word(values_at(format.scales, data, index), scales_ahead);
    const StripRow scales = load_values(format.scales, data, index, 1);
    KEIRIN_UNROLL
    for (int at = 0; at < size; ++at) {
      const Vector sum = chains == 1 ? sums[at] : sums[at] + sums[(chains - 1) * size + at];
      float* const total = totals.row(at / strip_vectors) + at % strip_vectors * lanes;
      hn::StoreU(hn::MulAdd(sum, scales[at % strip_vectors], hn::LoadU(floats, total)), floats,
                 total);
    }
  }
}

template <int Bits>
void multiply(ConstBlock left, std::int64_t rows, const Strip& strip, Block sums) {
  static constexpr std::array tiles = {tile<Bits, 1>, tile<Bits, 2>, tile<Bits, 3>, tile<Bits, 4>};
  static_assert(tiles.size() == tallest_tile);
  for_each_piece({0, rows}, tallest_tile, 1, [&](Range band) {
    tiles[band.size() - 1]({left.row(band.begin), left.pitch}, strip,
                           {sums.row(band.begin), sums.pitch});
  });
}

constexpr std::array<StripKernels, 2> strip_table = {
    {{pack<4>, unpack<4>, multiply<4>}, {pack<8>, unpack<8>, multiply<8>}}};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const StripKernels& strip_kernels(InstructionSet set, int bits) {
  return (*KEIRIN_DISPATCH(set, strip_table))[bits == 4 ? 0 : 1];
}

}  // namespace keirin::engines
#endif
