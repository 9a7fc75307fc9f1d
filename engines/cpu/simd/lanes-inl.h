// The vector type of the target being compiled, and loops whose last vector touches nothing beyond
// the end. Include it after <hwy/foreach_target.h>.
#if defined(KEIRIN_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_LANES_INL_H
#undef KEIRIN_LANES_INL_H
#else
#define KEIRIN_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <utility>

/// Goes after the parameters of a lambda that handles vectors.
#define KEIRIN_VECTOR_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> floats;
inline constexpr hn::ScalableTag<std::int32_t> ints;
using Vector = hn::Vec<decltype(floats)>;
using IntVector = hn::Vec<decltype(ints)>;
inline constexpr std::int64_t lanes = hn::MaxLanes(floats);

/// One stored element for each lane of a Vector.
template <class Code>
using CodeTag = hn::Rebind<Code, decltype(floats)>;
template <class Code>
using Codes = hn::Vec<CodeTag<Code>>;

/// Whether part of a vector is loaded and stored as fast as all of it.
inline constexpr bool has_masks = HWY_TARGET <= HWY_AVX3;

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

/// For a function of floats, where networks apply it to few elements.
HWY_INLINE Vector by_lane(auto function, auto... arguments) {
  float results[lanes];
  for (int lane = 0; lane < lanes; ++lane) {
    results[lane] = function(hn::ExtractLane(arguments, lane)...);
  }
  return hn::LoadU(floats, results);
}

// max(x, bound) and min(x, bound), which are NaN if x is.
#if HWY_TARGET <= HWY_SSE2  // On x86 these give their second argument when either is NaN.
HWY_INLINE auto at_least(auto x, auto bound) { return hn::Max(bound, x); }
HWY_INLINE auto at_most(auto x, auto bound) { return hn::Min(bound, x); }
#else
HWY_INLINE auto at_least(auto x, auto bound) { return hn::IfThenElse(x < bound, bound, x); }
HWY_INLINE auto at_most(auto x, auto bound) { return hn::IfThenElse(x > bound, bound, x); }
#endif

/// Rounds what is known to fit in s32, which spares x86 a test for overflow.
HWY_INLINE IntVector nearest_in_range(Vector x) {
#if HWY_TARGET <= HWY_SSE2
  return hn::NearestIntInRange(ints, x);
#else
  return hn::NearestInt(x);
#endif
}

/// SSE2 has no instruction that rounds, and Highway's stand-ins can lose the sign of a zero.
HWY_INLINE Vector with_sign_of(Vector x, Vector rounded) {
  return HWY_TARGET == HWY_SSE2 ? hn::CopySign(rounded, x) : rounded;
}

// The maximum and the minimum, which are NaN if either argument is.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  if constexpr (has_masks) return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b);
  return hn::Or(at_least(a, b), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(b)));
}
template <class V>
HWY_INLINE V minimum(V a, V b) {
  if constexpr (has_masks) return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b);
  return hn::Or(at_most(a, b), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(b)));
}

/// What x becomes in an integer type of this range, which is within 2^22 of 0. Adding and taking
/// away a large number rounds it, and leaves no -0.
HWY_INLINE Vector saturated(Vector x, Vector lowest, Vector highest) {
  const Vector clamped = hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(x), x), lowest, highest);
  return clamped + splat(0x1.8p23F) - splat(0x1.8p23F);
}

/// Stores fewer lanes than the vector has, in halves: AVX2's masked store is slow on AMD.
template <class Tag>
HWY_INLINE void store_first(hn::Vec<Tag> values, Tag tag, hn::TFromD<Tag>* to, std::int64_t count) {
  if constexpr (has_masks) {
    hn::StoreN(values, tag, to, count);
  } else if constexpr (constexpr std::int64_t middle = hn::MaxLanes(Tag()) / 2; middle > 0) {
    const hn::Half<Tag> half;
    auto rest = hn::LowerHalf(half, values);
    if (count & middle) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, values);
    }
    store_first(rest, half, to + (count & middle), count);
  }
}

// Code that takes one of the next two as a template parameter serves a loop's body and its tail.
// They move elements of any type. Unless a load is given a tag, it takes as many as a Vector has.

/// All lanes of a vector.
struct Whole {
  template <class T, class Tag = CodeTag<T>>
  HWY_INLINE hn::Vec<Tag> load(const T* from, Tag tag = {}) const {
    return hn::LoadU(tag, from);
  }
  template <class V>
  HWY_INLINE void store(V values, hn::TFromV<V>* to) const {
    hn::StoreU(values, hn::DFromV<V>(), to);
  }
  HWY_INLINE Vector pad(Vector values, Vector /*padding*/) const { return values; }
};

/// The first `count` lanes, or all if there are no more than that. The rest load as zeros.
struct Part {
  std::int64_t count;

  template <class T, class Tag = CodeTag<T>>
  HWY_INLINE hn::Vec<Tag> load(const T* from, Tag tag = {}) const {
    if (!has_masks && HWY_LIKELY(fills(tag))) return hn::LoadU(tag, from);
    // AVX2's masked loads do not fault, but LoadN takes three branches.
    if constexpr (HWY_TARGET == HWY_AVX2 && sizeof(T) == 4)
      return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
    return hn::LoadN(tag, from, count);
  }
  template <class V>
  HWY_INLINE void store(V values, hn::TFromV<V>* to) const {
    const hn::DFromV<V> tag;
    if (!has_masks && HWY_LIKELY(fills(tag))) return hn::StoreU(values, tag, to);
    store_first(values, tag, to, count);
  }
  HWY_INLINE bool fills(auto tag) const { return std::cmp_greater_equal(count, hn::MaxLanes(tag)); }
  /// Replaces the rest.
  HWY_INLINE Vector pad(Vector values, Vector padding) const {
    if (count >= lanes) return values;
    return hn::IfThenElse(hn::FirstN(floats, count), values, padding);
  }
};

/// Calls `body(index, Whole or Part)` for each vector of `count` elements.
template <class Body>
HWY_INLINE void for_each_vector(std::int64_t count, const Body& body) {
  std::int64_t index = 0;
#pragma GCC unroll 2
  for (; index + lanes <= count; index += lanes) body(index, Whole{});
  if (count % lanes > 0) body(index, Part{count % lanes});
}

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
