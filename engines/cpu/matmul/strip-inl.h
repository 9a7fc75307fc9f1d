// What the vector code that reads strips has in common.
#if defined(KEIRIN_STRIP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_STRIP_INL_H
#undef KEIRIN_STRIP_INL_H
#else
#define KEIRIN_STRIP_INL_H
#endif

#include <bit>

#include "engines/cpu/matmul/strip_kernels.hpp"
#include "engines/cpu/simd/codecs-inl.h"
#include "engines/cpu/simd/tasks.hpp"
#include "engines/cpu/simd/unroll-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

inline constexpr std::int64_t strip_vector_bytes = lanes * 4;
inline constexpr std::int64_t word_bytes = strip_vectors * strip_vector_bytes;

using StripRow = std::array<Vector, strip_vectors>;

HWY_INLINE const std::byte* values_at(const GroupValues& values, const std::byte* strip,
                                      std::int64_t group) {
  return strip + values.at + group * values.step;
}

HWY_INLINE StripRow load_values(const GroupValues& values, const std::byte* strip,
                                std::int64_t group, float if_absent) {
  static_assert(strip_vectors == 2);
  const auto decode = [&]<class Codec>(Codec) KEIRIN_VECTOR_LAMBDA {
    const CodeTag<typename Codec::Code> tag;
    const auto* codes =
        reinterpret_cast<const typename Codec::Code*>(values_at(values, strip, group));
    return StripRow{Codec::decode(hn::LoadU(tag, codes)),
                    Codec::decode(hn::LoadU(tag, codes + lanes))};
  };
  if (!values.type) return {splat(if_absent), splat(if_absent)};
  if (values.type == f32) return decode(F32Codec());
  return values.type == bf16 ? decode(Bf16Codec()) : decode(F16Codec());
}

/// What lies so many bytes after a word, which may be in another buffer or in none. It goes to L2,
/// or with `ToL1` further.
template <bool ToL1 = false>
HWY_INLINE void fetch_word(const std::byte* word, std::int64_t ahead) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(word) + ahead;
  KEIRIN_UNROLL
  for (int at = 0; at < word_bytes; at += cache_line) {
    __builtin_prefetch(std::bit_cast<const void*>(address + at), 0, ToL1 ? 3 : 2);
  }
}

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
