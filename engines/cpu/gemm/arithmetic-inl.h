// The multiply-accumulate policies of the tile, one for each Arithmetic. A policy says how a vector
// of the right factor is packed and loaded, and how it is multiplied with four bytes of the left.
// Its `features` are those that the epilogues of such factors usually need.
#if defined(KEIRIN_GEMM_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_GEMM_ARITHMETIC_INL_H
#undef KEIRIN_GEMM_ARITHMETIC_INL_H
#else
#define KEIRIN_GEMM_ARITHMETIC_INL_H
#endif

#include <hwy/highway.h>

#include "engines/cpu/gemm/tile.hpp"
#include "engines/cpu/simd/codecs-inl.h"
#include "engines/cpu/simd/unroll-inl.h"

// A policy names the one instruction that updates a sum, for the reason that `add_product`
// gives, and because Highway has the dot products only in further targets, each of which would
// compile every other kernel once more.
HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

using Floats = hn::DFromV<Vector>;
using Ints = hn::DFromV<IntVector>;

inline constexpr int panel_vectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int panel_columns = panel_vectors * lanes;

/// `TileKernels::multiply` for a policy. It is defined in microkernel-inl.h.
template <class Policy>
void multiply(const Product& product);

/// Floats that are exact in T, as T.
template <class T>
HWY_INLINE auto narrowed_to(Vector values) {
  if constexpr (std::is_same_v<T, float>) {
    return values;
  } else if constexpr (std::is_integral_v<T>) {
    return hn::DemoteTo(hn::Rebind<T, Floats>(), hn::ConvertInRangeTo(ints, values));
  } else {
    return hn::DemoteTo(hn::Rebind<T, Floats>(), values);
  }
}

/// Floats on the left, and on the right a type that is widened to floats as it is loaded.
template <class Stored>
struct Widening {
  using Left = float;
  using Sums = Floats;
  static constexpr int step_depth = 1;
  static constexpr TileFeatures features = hwy::IsSpecialFloat<Stored>() ? half_floats : 0;
  static constexpr int vector_bytes = lanes * sizeof(Stored);

  static HWY_INLINE void pack(const Vector* rows, std::byte* to) {
    hn::StoreU(narrowed_to<Stored>(rows[0]), hn::Rebind<Stored, Floats>(),
               reinterpret_cast<Stored*>(to));
  }
  static HWY_INLINE Vector load(const std::byte* from) {
    const hn::Rebind<Stored, Floats> narrow;
    const auto stored = hn::LoadU(narrow, reinterpret_cast<const Stored*>(from));
    if constexpr (std::is_same_v<Stored, float>) {
      return stored;
    } else if constexpr (std::is_integral_v<Stored>) {
      return hn::ConvertTo(floats, hn::PromoteTo(ints, stored));
    } else if constexpr (std::is_same_v<Stored, hwy::float16_t>) {
      return F16Codec::decode(hn::BitCast(CodeTag<F16Codec::Code>(), stored));
    } else {
      return hn::PromoteTo(floats, stored);
    }
  }
#if HWY_ARCH_ARM_A64
  /// Arm's products read the left factor from one lane, so it is loaded but not broadcast.
  static HWY_INLINE float broadcast(const std::byte* from) {
    return *reinterpret_cast<const float*>(from);
  }
  static HWY_INLINE Vector multiply_add(float left, Vector right, Vector sum) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum.raw) : "w"(right.raw), "w"(left));
    return sum;
  }
#else
  static HWY_INLINE Vector broadcast(const std::byte* from) {
    return hn::Set(floats, *reinterpret_cast<const float*>(from));
  }
  static HWY_INLINE Vector multiply_add(Vector left, Vector right, Vector sum) {
    return add_product(sum, left, right);
  }
#endif
#if HWY_TARGET == HWY_AVX3
  /// Both in one instruction, for a left factor that is used only once.
  static HWY_INLINE Vector broadcast_multiply_add(const std::byte* left, Vector right, Vector sum) {
    asm volatile("vfmadd231ps %2%{1to16%}, %1, %0"
                 : "+v"(sum.raw)
                 : "v"(right.raw), "m"(*reinterpret_cast<const float*>(left)));
    return sum;
  }
#endif
};

/// What the dot products share: each lane holds consecutive terms, of the size of a T.
template <class T>
struct Interleaved {
  using Left = T;
  static constexpr int step_depth = 4 / sizeof(T);
  static constexpr TileFeatures features = std::is_integral_v<T> ? quantizing : half_floats;
  static constexpr int vector_bytes = lanes * 4;

  static HWY_INLINE void pack(const Vector* rows, std::byte* to) {
    const hn::RebindToUnsigned<Ints> bits;
    constexpr int width = 8 * sizeof(T);
    auto word = hn::Zero(bits);
    for (int term = 0; term < step_depth; ++term) {
      const auto top =
          std::is_integral_v<T>
              ? hn::ShiftLeft<32 - width>(hn::BitCast(bits, hn::ConvertInRangeTo(ints, rows[term])))
              : hn::BitCast(bits, rows[term]);
      word = hn::Or(hn::ShiftRight<width>(word), top);
    }
    hn::StoreU(word, bits, reinterpret_cast<std::uint32_t*>(to));
  }
  static HWY_INLINE IntVector load(const std::byte* from) {
    return hn::LoadU(ints, reinterpret_cast<const std::int32_t*>(from));
  }
  static HWY_INLINE IntVector broadcast(const std::byte* from) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // On Zen, `vpbroadcastd` also takes one of the pipes that multiply, and this is only a load.
    IntVector words;
    asm("vbroadcastss %1, %0" : "=v"(words.raw) : "m"(*reinterpret_cast<const char (*)[4]>(from)));
    return words;
#else
    std::int32_t word = 0;
    hwy::CopyBytes<4>(from, &word);
    return hn::Set(ints, word);
#endif
  }
};

struct S16Pairs : Interleaved<std::int16_t> {
  using Sums = Ints;
  static HWY_INLINE IntVector multiply_add(IntVector left, IntVector right, IntVector sum) {
    const hn::Repartition<std::int16_t, Ints> halves;
    const IntVector products =
        hn::WidenMulPairwiseAdd(ints, hn::BitCast(halves, left), hn::BitCast(halves, right));
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    asm volatile("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(products.raw));
    return sum;
#elif HWY_ARCH_ARM_A64
    asm volatile("add %0.4s, %0.4s, %1.4s" : "+w"(sum.raw) : "w"(products.raw));
    return sum;
#else
    return sum + products;
#endif
  }
};

struct S8Pairs : S16Pairs {
  using Halves = hn::Repartition<std::int16_t, Ints>;
  using Bytes = hn::Rebind<std::int8_t, Halves>;
  static constexpr int vector_bytes = lanes * 2;

  static HWY_INLINE void pack(const Vector* rows, std::byte* to) {
    HWY_ALIGN std::int16_t pairs[2 * lanes];
    S16Pairs::pack(rows, reinterpret_cast<std::byte*>(pairs));
    hn::StoreU(hn::DemoteTo(Bytes(), hn::Load(Halves(), pairs)), Bytes(),
               reinterpret_cast<std::int8_t*>(to));
  }
  static HWY_INLINE IntVector load(const std::byte* from) {
    const auto bytes = hn::LoadU(Bytes(), reinterpret_cast<const std::int8_t*>(from));
    return hn::BitCast(ints, hn::PromoteTo(Halves(), bytes));
  }
};

#if HWY_ARCH_ARM_A64
// The assembler takes the dot products only for an architecture that has them. This one also has
// all that a compiler uses for any earlier one.
#ifdef __ARM_FEATURE_MATMUL_INT8
#define KEIRIN_ALLOW_DOT_PRODUCTS
#else
#define KEIRIN_ALLOW_DOT_PRODUCTS ".arch armv8.6-a+sve2+sha3; "
#endif

/// These read the left factor from one lane too. `sudot` is `usdot` with that as the unsigned one.
template <class T>
struct QuadsByLane : Interleaved<T> {
  using Sums = Ints;
  static HWY_INLINE float broadcast(const std::byte* from) {
    float bits = 0;
    hwy::CopyBytes<4>(from, &bits);
    return bits;
  }
  static HWY_INLINE IntVector multiply_add(float left, IntVector right, IntVector sum) {
    if constexpr (std::is_signed_v<T>) {
      asm volatile(KEIRIN_ALLOW_DOT_PRODUCTS "sdot %0.4s, %1.16b, %2.4b[0]"
                   : "+w"(sum.raw)
                   : "w"(right.raw), "w"(left));
    } else {
      asm volatile(KEIRIN_ALLOW_DOT_PRODUCTS "sudot %0.4s, %1.16b, %2.4b[0]"
                   : "+w"(sum.raw)
                   : "w"(right.raw), "w"(left));
    }
    return sum;
  }
};
using ByteQuads = QuadsByLane<std::uint8_t>;
using SignedQuads = QuadsByLane<std::int8_t>;
#else
struct ByteQuads : Interleaved<std::uint8_t> {
  using Sums = Ints;
  static HWY_INLINE IntVector multiply_add(IntVector left, IntVector right, IntVector sum) {
#if HWY_TARGET == HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
#elif HWY_TARGET == HWY_AVX2
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(left.raw), "x"(right.raw));
    return sum;
#else
    return hn::SumOfMulQuadAccumulate(
        ints, hn::BitCast(hn::Repartition<std::uint8_t, Ints>(), left),
        hn::BitCast(hn::Repartition<std::int8_t, Ints>(), right), sum);
#endif
  }
};

struct SignedQuads : Interleaved<std::int8_t> {
  using Sums = Ints;
  static HWY_INLINE IntVector multiply_add(IntVector left, IntVector right, IntVector sum) {
    const hn::Repartition<std::int8_t, Ints> bytes;
    return hn::SumOfMulQuadAccumulate(ints, hn::BitCast(bytes, left), hn::BitCast(bytes, right),
                                      sum);
  }
};
#endif

/// Adds two products in 16 bits, which the corrections keep from saturating.
struct CorrectedQuads : Interleaved<std::uint8_t> {
  using Sums = Ints;
  static HWY_INLINE IntVector multiply_add(IntVector left, IntVector right, IntVector sum) {
    const hn::Repartition<std::int16_t, Ints> halves;
    const auto pairs =
        hn::SatWidenMulPairwiseAdd(halves, hn::BitCast(hn::Repartition<std::uint8_t, Ints>(), left),
                                   hn::BitCast(hn::Repartition<std::int8_t, Ints>(), right));
#if HWY_TARGET == HWY_AVX2
    // The ones stay in memory, since the tile has no register to spare.
    IntVector sums;
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                 : "+x"(sum.raw), "=x"(sums.raw)
                 : "x"(pairs.raw), "m"(ones));
    return sum;
#else
    return S16Pairs::multiply_add(hn::BitCast(ints, pairs), hn::Set(ints, ones[0]), sum);
#endif
  }

  alignas(32) static constexpr std::array<std::int32_t, 8> ones = {
      0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001};
};

/// What the bf16 dot product computes, in its order, but keeping subnormal numbers.
struct WidenedPairs : Interleaved<hwy::bfloat16_t> {
  using Sums = Floats;
  static HWY_INLINE Vector multiply_add(IntVector left, IntVector right, Vector sum) {
    const IntVector upper = hn::Set(ints, -0x10000);
    sum = add_product(sum, hn::BitCast(floats, left & upper), hn::BitCast(floats, right & upper));
    return add_product(sum, hn::BitCast(floats, hn::ShiftLeft<16>(left)),
                       hn::BitCast(floats, hn::ShiftLeft<16>(right)));
  }
};

#if HWY_TARGET == HWY_AVX3
struct Bf16Pairs : Interleaved<hwy::bfloat16_t> {
  using Sums = Floats;
  static HWY_INLINE Vector multiply_add(IntVector left, IntVector right, Vector sum) {
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
  }
};
#else
using Bf16Pairs = WidenedPairs;
#endif

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
