// How each element type becomes a vector of floats and back, exactly as read_element and
// write_element have it. Include it after <hwy/foreach_target.h>.
#if defined(KEIRIN_CODECS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_CODECS_INL_H
#undef KEIRIN_CODECS_INL_H
#else
#define KEIRIN_CODECS_INL_H
#endif

#include <limits>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

/// For `encode_two`, which narrows two vectors into one in fewer instructions.
template <class Code>
using PairTag = hn::Twice<CodeTag<Code>>;

template <class Code>
HWY_INLINE Codes<Code> low_bits(IntVector values) {
  const auto words = hn::BitCast(CodeTag<std::uint32_t>(), values);
  return hn::BitCast(CodeTag<Code>(), hn::TruncateTo(CodeTag<hwy::MakeUnsigned<Code>>(), words));
}

/// Rounds and saturates, leaving the integer in the low 16 bits of each lane.
HWY_INLINE IntVector round_within(Vector x, float lowest, float highest) {
  const Vector clamped =
      hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(x), x), splat(lowest), splat(highest));
  return hn::BitCast(ints, clamped + splat(0x1.8p23F));
}

/// Rounds to a float format with fewer mantissa bits and a higher smallest normal number, by
/// adding a power of two that pushes the surplus bits out. |x| must be below 2^100.
HWY_INLINE Vector round_to_format(Vector x, int mantissa_bits, float smallest_normal) {
  const Vector binade = hn::And(x, splat(std::numeric_limits<float>::infinity()));
  const Vector rounder = at_least(binade, splat(smallest_normal)) *
                         splat(static_cast<float>(1 << (23 - mantissa_bits)));
  return hn::CopySign(hn::Abs(x) + rounder - rounder, x);
}

struct F32Codec {
  using Code = float;
  static HWY_INLINE Vector decode(Vector codes) { return codes; }
  static HWY_INLINE Vector encode(Vector x) { return x; }
};

/// Every bit pattern survives decoding and encoding, so copies of any 16-bit type can use this.
struct Bf16Codec {
  using Code = std::uint16_t;
  static HWY_INLINE Vector decode(Codes<Code> codes) {
    return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(ints, codes)));
  }
  /// To nearest even, in the upper half of each lane. A NaN may become anything.
  static HWY_INLINE IntVector rounded(Vector x) {
    const IntVector bits = hn::BitCast(ints, x);
    return bits + hn::Set(ints, 0x7fff) + (hn::ShiftRight<16>(bits) & hn::Set(ints, 1));
  }
  static HWY_INLINE Codes<Code> encode(Vector x) {
    const IntVector bits = hn::BitCast(ints, x);
    // Bit 16 is set if any below it is, so that a NaN stays one without them.
    const IntVector sticky = bits | ((bits & hn::Set(ints, 0xffff)) + hn::Set(ints, 0xffff));
    const auto nan = hn::RebindMask(ints, hn::IsNaN(x));
    const IntVector high = hn::ShiftRight<16>(hn::IfThenElse(nan, sticky, rounded(x)));
    return hn::BitCast(CodeTag<Code>(), hn::DemoteTo(CodeTag<std::int16_t>(), high));
  }
  static HWY_INLINE auto encode_two(Vector low, Vector high) {
    const PairTag<Code> both;
    if (HWY_UNLIKELY(!hn::AllFalse(floats, hn::IsNaN(low + high)))) {
      return hn::Combine(both, encode(high), encode(low));
    }
    return hn::ConcatOdd(both, hn::BitCast(both, rounded(high)), hn::BitCast(both, rounded(low)));
  }
};

struct F16Codec {
  using Code = std::uint16_t;
  static HWY_INLINE Vector decode(Codes<Code> codes) {
    const Vector x = hn::PromoteTo(floats, hn::BitCast(CodeTag<hwy::float16_t>(), codes));
    if constexpr (HWY_TARGET <= HWY_AVX2 || HWY_TARGET == HWY_NEON_WITHOUT_AES) return x;
    // Where Highway emulates the instruction, it takes infinity and NaN for one more binade.
    const Vector exponent = splat(std::numeric_limits<float>::infinity());
    return hn::Or(x, hn::IfThenElseZero(hn::Abs(x) >= splat(0x1p16F), exponent));
  }
  static HWY_INLINE Codes<Code> encode(Vector x) {
    return hn::BitCast(CodeTag<Code>(), hn::DemoteTo(CodeTag<hwy::float16_t>(), x));
  }
  static HWY_INLINE auto encode_two(Vector low, Vector high) {
    return hn::Combine(PairTag<Code>(), encode(high), encode(low));
  }
};

/// The upper byte of an f16.
struct E5m2Codec {
  using Code = std::uint8_t;
  static HWY_INLINE Vector decode(Codes<Code> codes) {
    return F16Codec::decode(hn::ShiftLeft<8>(hn::PromoteTo(CodeTag<std::uint16_t>(), codes)));
  }
  static HWY_INLINE Codes<Code> encode(Vector x) {
    const Vector bounded = at_most(at_least(x, splat(-0x1p16F)), splat(0x1p16F));
    const auto halves = F16Codec::encode(round_to_format(bounded, 2, 0x1p-14F));
    return hn::TruncateTo(CodeTag<Code>(), hn::ShiftRight<8>(halves));
  }
};

/// An f16 of 1/256 of the value, without the top bit of its exponent. The code after that of 448
/// is NaN, and there is no infinity.
struct E4m3Codec {
  using Code = std::uint8_t;
  static constexpr CodeTag<std::uint16_t> halves{};

  static HWY_INLINE Vector decode(Codes<Code> codes) {
    const auto extended =
        hn::PromoteTo(CodeTag<std::int16_t>(), hn::BitCast(CodeTag<std::int8_t>(), codes));
    const auto half = hn::ShiftLeft<7>(hn::BitCast(halves, extended)) & hn::Set(halves, 0xbf80);
    const Vector x = F16Codec::decode(half) * splat(256);
    return hn::Or(x, hn::VecFromMask(floats, hn::Abs(x) > splat(448)));
  }
  static HWY_INLINE Codes<Code> encode(Vector x) {
    const Vector rounded = round_to_format(hn::Clamp(x, splat(-448), splat(448)), 3, 0x1p-6F);
    const auto half =
        F16Codec::encode(hn::IfThenElse(hn::IsNaN(x), splat(480), rounded) * splat(0x1p-8F));
    const auto sign = hn::ShiftRight<8>(half) & hn::Set(halves, 0x80);
    return hn::TruncateTo(CodeTag<Code>(), hn::ShiftRight<7>(half) | sign);
  }
};

struct S32Codec {
  using Code = std::int32_t;
  static HWY_INLINE Vector decode(IntVector codes) { return hn::ConvertTo(floats, codes); }
  static HWY_INLINE IntVector encode(Vector x) {
    return hn::NearestInt(hn::IfThenZeroElse(hn::IsNaN(x), x));
  }
};

template <class Integer>
struct NarrowIntegerCodec {
  using Code = Integer;
  using Limits = std::numeric_limits<Integer>;
  static HWY_INLINE Vector decode(Codes<Code> codes) {
    return hn::ConvertTo(floats, hn::PromoteTo(ints, codes));
  }
  static HWY_INLINE Codes<Code> encode(Vector x) {
    return low_bits<Code>(round_within(x, Limits::min(), Limits::max()));
  }
};

template <class Byte>
struct ByteCodec : NarrowIntegerCodec<Byte> {
  using Code = Byte;
  using Limits = std::numeric_limits<Byte>;
  static HWY_INLINE auto encode_four(Vector a, Vector b, Vector c, Vector d) {
    const hn::Repartition<std::int16_t, decltype(ints)> halves;
    const hn::Repartition<Code, decltype(ints)> bytes;
    const auto rounded = [](Vector x) KEIRIN_VECTOR_LAMBDA {
      // x86 converts a NaN, and whatever is too low for s32, to the lowest s32. That saturates to
      // the lowest byte, which for a NaN is right only in u8.
      if (HWY_TARGET > HWY_SSE2 || Limits::is_signed) x = hn::IfThenZeroElse(hn::IsNaN(x), x);
      return nearest_in_range(at_most(x, splat(Limits::max())));
    };
#if HWY_TARGET <= HWY_AVX2
    // x86 narrows within each 16 bytes, so one permutation at the end can put all in order.
    const auto mixed =
        hn::ReorderDemote2To(bytes, hn::ReorderDemote2To(halves, rounded(a), rounded(b)),
                             hn::ReorderDemote2To(halves, rounded(c), rounded(d)));
    static constexpr auto order = [] {
      std::array<std::int32_t, lanes> from{};
      for (int at = 0; at < lanes; ++at) from[at] = at % (lanes / 4) * 4 + at / (lanes / 4);
      return from;
    }();
    return hn::BitCast(bytes, hn::TableLookupLanes(hn::BitCast(ints, mixed),
                                                   hn::SetTableIndices(ints, order.data())));
#else
    return hn::OrderedDemote2To(bytes, hn::OrderedDemote2To(halves, rounded(a), rounded(b)),
                                hn::OrderedDemote2To(halves, rounded(c), rounded(d)));
#endif
  }
};

struct BooleanCodec {
  using Code = std::uint8_t;
  static HWY_INLINE Vector decode(Codes<Code> codes) {
    return hn::Min(ByteCodec<Code>::decode(codes), splat(1));
  }
  static HWY_INLINE Codes<Code> encode(Vector x) {
    const auto is_zero = hn::RebindMask(ints, x == splat(0));
    return low_bits<Code>(hn::IfThenZeroElse(is_zero, hn::Set(ints, 1)));
  }
};

/// A vector of 4-bit integers is `lanes / 2` bytes.
template <bool is_signed>
struct NibbleCodec {
  static HWY_INLINE Vector decode(const std::uint8_t* bytes) {
    constexpr int nibbles_in_word = 8;
    std::int32_t words[2] = {};
    hwy::CopyBytes<lanes / 2>(bytes, words);
    IntVector spread = hn::Set(ints, words[0]);
    if constexpr (lanes > nibbles_in_word) {
      spread = hn::IfThenElse(hn::FirstN(ints, nibbles_in_word), spread, hn::Set(ints, words[1]));
    }
    const IntVector nibbles_above = hn::AndNot(hn::Iota(ints, 0), hn::Set(ints, 7));
    const IntVector at_top = spread << hn::ShiftLeft<2>(nibbles_above);
    if constexpr (is_signed) return hn::ConvertTo(floats, hn::ShiftRight<28>(at_top));
    const auto values = hn::ShiftRight<28>(hn::BitCast(CodeTag<std::uint32_t>(), at_top));
    return hn::ConvertTo(floats, hn::BitCast(ints, values));
  }
  static HWY_INLINE void encode(Vector x, std::uint8_t* bytes) {
    const hn::Repartition<std::uint64_t, decltype(floats)> pairs;
    const hn::Rebind<std::uint8_t, decltype(pairs)> packed;
    const IntVector rounded = is_signed ? round_within(x, -8, 7) : round_within(x, 0, 15);
    const auto apart = hn::BitCast(pairs, rounded & hn::Set(ints, 15));
    hn::StoreU(hn::TruncateTo(packed, apart | hn::ShiftRight<28>(apart)), packed, bytes);
  }
};

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
