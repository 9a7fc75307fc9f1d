// A word of a strip has 32 bits for each column, so one mask leaves four of a column's weights in
// the bytes of its lane. Those meet four bytes of x, which are broadcast. Over a block the sums are
// exact integers, and only then do they meet the zero point and the two scales:
//
//   total += (sum of w * x - zero point * sum of x) * w's scale * x's scale
//
// Without a dot product of four bytes, `vpmaddubsw` adds pairs of products in 16 bits. With 4-bit
// weights a lane then gets 16 products of at most 15 * 127 in a block, which fit. Weights of 8 bits
// go through as two planes of 4.
#include "engines/cpu/matmul/byte_kernels.hpp"

#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/matmul/byte_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/cpu/gemm/arithmetic-inl.h"
#include "engines/cpu/matmul/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// Half of the registers hold sums, which leaves room to decode.
constexpr int band_rows = HWY_REGISTERS >= 32 ? 8 : 4;
/// What is left of a band goes in tiles of up to so many rows.
constexpr int low_tile = 4;
constexpr int quads_in_block = byte_block / 4;
template <int Bits>
constexpr std::int64_t block_bytes = quads_in_block * Bits / 8 * word_bytes;

template <int Bits>
void quantize(const float* row, std::int64_t blocks, ByteBlock* to) {
  const hn::CappedTag<float, 8> tag;
  const hn::RebindToSigned<decltype(tag)> whole;
  const hn::Repartition<std::int16_t, decltype(tag)> halves;
  const hn::Repartition<std::int8_t, decltype(tag)> bytes;
  constexpr int width = hn::MaxLanes(tag);
  // The low halves of a word's bytes are its even steps.
  alignas(16) static constexpr std::array<std::int8_t, 16> evens_first = {
      0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
  for (; blocks > 0; --blocks, row += byte_block, to += band_rows) {
    // As integers, a NaN is larger than any number.
    auto magnitudes = hn::Zero(whole);
    KEIRIN_UNROLL
    for (int at = 0; at < byte_block; at += width) {
      magnitudes = hn::Max(magnitudes, hn::BitCast(whole, hn::Abs(hn::LoadU(tag, row + at))));
    }
    const auto largest = std::bit_cast<float>(hn::ReduceMax(whole, magnitudes));
    if (!std::isfinite(largest)) {
      *to = {.values = {}, .scale = NAN, .sum = 0};
      continue;
    }
    const float scale = std::max(largest / 127, std::numeric_limits<float>::min());
    auto sum = hn::Zero(whole);
    const auto rounded_pair = [&](const float* from) KEIRIN_VECTOR_LAMBDA {
      const auto first = hn::NearestInt(hn::LoadU(tag, from) / hn::Set(tag, scale));
      const auto second = hn::NearestInt(hn::LoadU(tag, from + width) / hn::Set(tag, scale));
      sum += first + second;
      return hn::OrderedDemote2To(halves, first, second);
    };
    KEIRIN_UNROLL
    for (int at = 0; at < byte_block; at += 4 * width) {
      const auto first = rounded_pair(row + at);
      auto values = hn::OrderedDemote2To(bytes, first, rounded_pair(row + at + 2 * width));
      if (Bits == 4)
        values = hn::TableLookupBytes(values, hn::LoadDup128(bytes, evens_first.data()));
      hn::StoreU(values, bytes, to->values.data() + at);
    }
    to->scale = scale;
    to->sum = static_cast<float>(hn::ReduceSum(whole, sum));
  }
}

/// Takes weights of 4 bits, and keeps two sums of 16 bits in each lane.
struct Pairs : Interleaved<std::int8_t> {
  static constexpr bool takes_bytes = false;
  static constexpr int byte_offset = 0;

  static HWY_INLINE IntVector products(IntVector x, IntVector w) {
    const hn::Repartition<std::int16_t, Ints> halves;
    return hn::BitCast(ints, hn::SatWidenMulPairwiseAdd(
                                 halves, hn::BitCast(hn::Repartition<std::uint8_t, Ints>(), w),
                                 hn::BitCast(hn::Repartition<std::int8_t, Ints>(), x)));
  }
  static HWY_INLINE IntVector multiply_add(IntVector x, IntVector w, IntVector sum) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    asm volatile("vpaddw %1, %0, %0" : "+v"(sum.raw) : "v"(products(x, w).raw));
    return sum;
#else
    const hn::Repartition<std::int16_t, Ints> halves;
    return hn::BitCast(ints, hn::BitCast(halves, sum) + hn::BitCast(halves, products(x, w)));
#endif
  }
  static HWY_INLINE IntVector widened(IntVector sum, std::int16_t factor) {
    const hn::Repartition<std::int16_t, Ints> halves;
    return hn::WidenMulPairwiseAdd(ints, hn::BitCast(halves, sum), hn::Set(halves, factor));
  }
};

/// Arm's dot product takes signed weights, so a byte of them is lowered by `byte_offset`.
struct Quads : std::conditional_t<HWY_ARCH_ARM_A64, SignedQuads, ByteQuads> {
  static constexpr bool takes_bytes = true;
  static constexpr int byte_offset = HWY_ARCH_ARM_A64 ? 128 : 0;

  static HWY_INLINE IntVector multiply_add(auto x, IntVector w, IntVector sum) {
#if HWY_ARCH_ARM_A64
    return SignedQuads::multiply_add(x, w, sum);
#else
    return ByteQuads::multiply_add(w, x, sum);
#endif
  }
  static HWY_INLINE IntVector products(auto x, IntVector w) {
    return multiply_add(x, w, hn::Zero(ints));
  }
  static HWY_INLINE IntVector widened(IntVector sum, std::int16_t /*factor*/) { return sum; }
};

/// One block's sums for a tile. For 8-bit weights in pairs, only those of one plane.
template <class Dot, int Bits, int Height, int Plane>
HWY_INLINE void sum_block(const ByteBlock* x, const std::byte* words, std::int64_t ahead,
                          IntVector* sums) {
  const IntVector low_halves = hn::Set(ints, 0x0F0F0F0F);
  KEIRIN_UNROLL
  for (int quad = 0; quad < quads_in_block; ++quad) {
    const std::byte* const word = words + quad * Bits / 8 * word_bytes;
    if (Plane == 0 && quad * Bits % 8 == 0) fetch_word<true>(word, ahead);
    IntVector weights[strip_vectors];
    KEIRIN_UNROLL
    for (int v = 0; v < strip_vectors; ++v) {
      const IntVector stored = Dot::load(word + v * strip_vector_bytes);
      if constexpr (Bits == 8 && Dot::takes_bytes) {
        weights[v] = Dot::byte_offset == 0 ? stored : stored ^ hn::Set(ints, -0x7F7F7F80);
      } else {
        const bool is_high = Bits == 4 ? quad % 2 == 1 : Plane == 1;
        weights[v] = (is_high ? hn::ShiftRight<4>(stored) : stored) & low_halves;
      }
    }
    KEIRIN_UNROLL
    for (int r = 0; r < Height; ++r) {
      const auto factor =
          Dot::broadcast(reinterpret_cast<const std::byte*>(x[r].values.data()) + 4 * quad);
      KEIRIN_UNROLL
      for (int v = 0; v < strip_vectors; ++v) {
        IntVector& sum = sums[r * strip_vectors + v];
        sum = quad == 0 ? Dot::products(factor, weights[v])
                        : Dot::multiply_add(factor, weights[v], sum);
      }
    }
  }
  KEIRIN_UNROLL
  for (int at = 0; at < Height * strip_vectors; ++at) {
    sums[at] = Dot::widened(sums[at], Plane == 1 ? 16 : 1);
  }
}

/// Adds the products of one block, whose words lie `within` bytes into a group of a strip.
template <class Dot, int Bits, int Height>
HWY_INLINE void add_block(const ByteBlock* x, const Strip& strip, const std::byte* data,
                          std::int64_t group, std::int64_t within, Vector* totals) {
  constexpr int size = Height * strip_vectors;
  const StripFormat& format = strip.format;
  const std::byte* const words = data + group * format.group_bytes + within;
  IntVector sums[size];
  sum_block<Dot, Bits, Height, 0>(x, words, strip.ahead, sums);
  if constexpr (Bits == 8 && !Dot::takes_bytes) {
    IntVector high[size];
    sum_block<Dot, Bits, Height, 1>(x, words, strip.ahead, high);
    KEIRIN_UNROLL
    for (int at = 0; at < size; ++at) sums[at] += high[at];
  }
  fetch_word<true>(values_at(format.scales, data, group), strip.scales_ahead);
  const StripRow scales = load_values(format.scales, data, group, 1);
  const StripRow zero_points = load_values(format.zero_points, data, group, 0);
  const Vector bias = splat(format.bias - (Bits == 8 ? Dot::byte_offset : 0));
  KEIRIN_UNROLL
  for (int at = 0; at < size; ++at) {
    const ByteBlock& block = x[at / strip_vectors];
    const int v = at % strip_vectors;
    const Vector sum =
        hn::NegMulAdd(zero_points[v] + bias, splat(block.sum), hn::ConvertTo(floats, sums[at]));
    totals[at] = hn::MulAdd(sum * scales[v], splat(block.scale), totals[at]);
  }
}

/// It takes the strip at this index after the first, and any others so many strips `apart`.
template <class Dot, int Bits, int Height, int Strips = 1>
void tile(const ByteBlock* x, const Strip& first, std::int64_t index, std::int64_t apart,
          Block result) {
  constexpr int size = Height * strip_vectors;
  const Strip strip = first;
  const std::int64_t strip_bytes = strip.format.strip_bytes;
  Vector totals[Strips][size];
  for (auto& of_strip : totals) std::fill_n(of_strip, size, splat(0));
  for (std::int64_t group = 0; group < strip.groups; ++group) {
    for (std::int64_t within = 0; within < strip.format.words_bytes;
         within += block_bytes<Bits>, x += band_rows) {
#pragma GCC unroll 1
      for (int each = 0; each < Strips; ++each) {
        // The totals stay in memory, or GCC would spill the sums instead.
        asm volatile("" : "+m"(totals));
        add_block<Dot, Bits, Height>(x, strip, strip.data + (index + each * apart) * strip_bytes,
                                     group, within, totals[each]);
      }
    }
  }
  for (int each = 0; each < Strips; ++each) {
    KEIRIN_UNROLL
    for (int at = 0; at < size; ++at) {
      const std::int64_t vector = (index + each * apart) * strip_vectors + at % strip_vectors;
      hn::StoreU(totals[each][at], floats, result.row(at / strip_vectors) + vector * lanes);
    }
  }
}

template <class Dot, int Bits>
void multiply_band(const ByteBlock* band, std::int64_t rows, const Strip& strip, Block sums) {
  static constexpr std::array tiles = {tile<Dot, Bits, 1>, tile<Dot, Bits, 2>, tile<Dot, Bits, 3>,
                                       tile<Dot, Bits, 4>};
  static_assert(tiles.size() == low_tile);
  if (rows == band_rows) return tile<Dot, Bits, band_rows>(band, strip, 0, 0, sums);
  for_each_piece({0, rows}, low_tile, 1, [&](Range part) {
    tiles[part.size() - 1](band + part.begin, strip, 0, 0, {sums.row(part.begin), sums.pitch});
  });
}

/// Each stream goes through its own part of the strips.
template <class Dot, int Bits>
void stream(const ByteBlock* band, std::int64_t rows, Strip first, std::int64_t count, Block sums) {
  // A Zen 3 reads memory a tenth faster in four than in one, and best with short leads. With
  // AVX-512's wider strips, a Zen 5 reads it two fifths faster in one, with a long lead.
  constexpr int streams = word_bytes > cache_line ? 1 : 4;
  first.ahead = first.scales_ahead = (streams == 1 ? 80 : 10) * cache_line;
  static constexpr std::array together = {tile<Dot, Bits, 1, streams>, tile<Dot, Bits, 2, streams>};
  static constexpr std::array alone = {tile<Dot, Bits, 1>, tile<Dot, Bits, 2>};
  static_assert(together.size() == most_streamed_rows);
  const std::int64_t apart = count / streams;
  for (std::int64_t index = 0; index < apart; ++index)
    together[rows - 1](band, first, index, apart, sums);
  for (std::int64_t index = streams * apart; index < count; ++index)
    alone[rows - 1](band, first, index, 0, sums);
}

template <class Dot, int Bits>
constexpr ByteKernels byte_entry = {band_rows, quantize<Bits>, multiply_band<Dot, Bits>,
                                    stream<Dot, Bits>};

constexpr std::array byte_table = {byte_entry<Pairs, 4>, byte_entry<Pairs, 8>, byte_entry<Quads, 4>,
                                   byte_entry<Quads, 8>};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const ByteKernels& byte_kernels(InstructionSet set, int bits, bool quads) {
  return (*KEIRIN_DISPATCH(set, byte_table))[(quads ? 2 : 0) + (bits == 4 ? 0 : 1)];
}

}  // namespace keirin::engines
#endif
