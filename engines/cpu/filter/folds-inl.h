// The rule of each Fold, for one vector of channels. A rule starts a state from the first tap or
// resumes it from the output, adds taps to it, and stores it.
// Include it after <hwy/foreach_target.h>.
#if defined(KEIRIN_FOLDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_FOLDS_INL_H
#undef KEIRIN_FOLDS_INL_H
#else
#define KEIRIN_FOLDS_INL_H
#endif

#include "engines/cpu/filter/folds.hpp"
#include "engines/cpu/simd/codecs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::filter::HWY_NAMESPACE {

using namespace engines::HWY_NAMESPACE;

// A pixel's channels of any type, through a Whole or a Part.

template <class Tag>
HWY_INLINE auto load_channels(auto access, Tag tag, const std::byte* pixel, std::int64_t first) {
  return access.load(reinterpret_cast<const hn::TFromD<Tag>*>(pixel) + first, tag);
}

template <class V>
HWY_INLINE void store_channels(auto access, V values, std::byte* pixel, std::int64_t first) {
  access.store(values, reinterpret_cast<hn::TFromV<V>*>(pixel) + first);
}

/// A Tap, in registers.
struct Input {
  const std::byte* pixel;
  const std::byte* labels;
  Vector weight;
  Vector label;
};

struct Output {
  std::byte* pixel;
  std::byte* labels;
  Vector divisor;
  Vector reciprocal;
  bool divides;
};

/// What the rules share whose state is one vector of T.
template <class T>
struct PlainRule {
  using State = hn::Vec<hn::ScalableTag<T>>;
  static constexpr hn::ScalableTag<T> tag{};
  static constexpr std::int64_t channels = hn::MaxLanes(tag);
  static constexpr bool divides = false;

  static HWY_INLINE State resume(const Output& output, std::int64_t channel, auto access) {
    return load_channels(access, tag, output.pixel, channel);
  }
  static HWY_INLINE void store(State state, const Output& output, std::int64_t channel,
                               auto access) {
    store_channels(access, state, output.pixel, channel);
  }
};

template <class Codec>
HWY_INLINE Vector load_tap(const Input& tap, std::int64_t channel, auto access) {
  return Codec::decode(load_channels(access, CodeTag<typename Codec::Code>(), tap.pixel, channel));
}

template <class Codec>
struct Blend : PlainRule<float> {
  static constexpr bool divides = true;

  static HWY_INLINE Vector start(const Input& tap, std::int64_t channel, auto access) {
    return tap.weight * load_tap<Codec>(tap, channel, access);
  }
  static HWY_INLINE Vector add(Vector sum, const Input& tap, std::int64_t channel, auto access) {
    return hn::MulAdd(tap.weight, load_tap<Codec>(tap, channel, access), sum);
  }
  static HWY_INLINE void store(Vector sum, const Output& output, std::int64_t channel,
                               auto access) {
    store_channels(access, output.divides ? sum / output.divisor : sum, output.pixel, channel);
  }
};

/// Sums in 16 bits, twice as many as floats. The output is rounded, so it cannot be resumed from.
template <class Byte>
struct ByteAverage {
  using Sums = hn::ScalableTag<std::int16_t>;
  using State = hn::Vec<Sums>;
  static constexpr hn::Rebind<Byte, Sums> bytes{};
  static constexpr std::int64_t channels = hn::MaxLanes(bytes);
  static constexpr bool divides = true;

  static HWY_INLINE State start(const Input& tap, std::int64_t channel, auto access) {
    return hn::PromoteTo(Sums(), load_channels(access, bytes, tap.pixel, channel));
  }
  static HWY_INLINE State add(State sums, const Input& tap, std::int64_t channel, auto access) {
    return sums + start(tap, channel, access);
  }
  static HWY_INLINE void store(State sums, const Output& output, std::int64_t channel,
                               auto access) {
    // A product with the reciprocal is within 2^-16 of the quotient. Adding this even number rounds
    // it to a multiple of 2^-14, which puts a tie back in the middle, and no other quotient there.
    constexpr std::int16_t offset = 768;
    const auto divided = [&](IntVector half) KEIRIN_VECTOR_LAMBDA {
      const Vector sum = hn::ConvertTo(floats, half);
      return nearest_in_range(hn::MulAdd(sum, output.reciprocal, splat(offset)));
    };
    const State means = hn::OrderedDemote2To(Sums(), divided(hn::PromoteLowerTo(ints, sums)),
                                             divided(hn::PromoteUpperTo(ints, sums))) -
                        hn::Set(Sums(), offset);
    store_channels(access, hn::DemoteTo(bytes, means), output.pixel, channel);
  }
};

/// Without masks, NaNs are noted beside the maximum, so that each tap adds one instruction to each
/// of two chains. A lane of the note that has all bits set is itself a NaN, and so stays set.
template <class Codec>
struct Max : PlainRule<float> {
  struct State {
    Vector best;
    Vector nans;
  };

  static HWY_INLINE State start(const Input& tap, std::int64_t channel, auto access) {
    return {load_tap<Codec>(tap, channel, access), splat(0)};
  }
  static HWY_INLINE State resume(const Output& output, std::int64_t channel, auto access) {
    return {PlainRule::resume(output, channel, access), splat(0)};
  }
  static HWY_INLINE State add(State state, const Input& tap, std::int64_t channel, auto access) {
    const Vector next = load_tap<Codec>(tap, channel, access);
    if constexpr (has_masks) return {maximum(state.best, next), state.nans};
    return {at_least(state.best, next), hn::VecFromMask(floats, hn::IsEitherNaN(state.nans, next))};
  }
  static HWY_INLINE void store(State state, const Output& output, std::int64_t channel,
                               auto access) {
    PlainRule::store(has_masks ? state.best : hn::Or(state.best, state.nans), output, channel,
                     access);
  }
};

template <class T>
struct IntegerMax : PlainRule<T> {
  using State = typename PlainRule<T>::State;

  static HWY_INLINE State start(const Input& tap, std::int64_t channel, auto access) {
    return load_channels(access, PlainRule<T>::tag, tap.pixel, channel);
  }
  static HWY_INLINE State add(State best, const Input& tap, std::int64_t channel, auto access) {
    return hn::Max(best, start(tap, channel, access));
  }
};

/// Sweeps go from the fastest axis to the slowest, and each adds its share to the label that won.
template <class T, bool input_has_labels>
struct LabelledMax : PlainRule<T> {
  using PlainRule<T>::tag;
  struct State {
    typename PlainRule<T>::State value;
    Vector label;
  };

  static HWY_INLINE State start(const Input& tap, std::int64_t channel, auto access) {
    return {load_channels(access, tag, tap.pixel, channel),
            input_has_labels ? tap.label + load_channels(access, floats, tap.labels, channel)
                             : tap.label};
  }
  static HWY_INLINE State resume(const Output& output, std::int64_t channel, auto access) {
    return {load_channels(access, tag, output.pixel, channel),
            load_channels(access, floats, output.labels, channel)};
  }
  static HWY_INLINE State add(State best, const Input& tap, std::int64_t channel, auto access) {
    const State next = start(tap, channel, access);
    auto stays = next.value <= best.value;
    if constexpr (std::is_same_v<T, float>) stays = hn::Or(stays, hn::IsNaN(best.value));
    // A later tap has a higher label, and labels order as their bits do. That spares a blend.
    const Vector challenger = hn::IfThenZeroElse(hn::RebindMask(floats, stays), next.label);
    const IntVector label = hn::Max(hn::BitCast(ints, best.label), hn::BitCast(ints, challenger));
    return {hn::IfThenElse(stays, best.value, next.value), hn::BitCast(floats, label)};
  }
  static HWY_INLINE void store(State best, const Output& output, std::int64_t channel,
                               auto access) {
    store_channels(access, best.value, output.pixel, channel);
    store_channels(access, best.label, output.labels, channel);
  }
};

template <class Label>
struct Route : PlainRule<float> {
  static HWY_INLINE Vector start(const Input& tap, std::int64_t channel, auto access) {
    const auto labels = load_channels(access, CodeTag<Label>(), tap.labels, channel);
    const Vector value = load_tap<F32Codec>(tap, channel, access);
    if constexpr (std::is_same_v<Label, float>) {
      return hn::IfThenElseZero(labels == tap.label, value);
    } else {
      const auto chosen = hn::PromoteTo(ints, labels) == hn::ConvertInRangeTo(ints, tap.label);
      return hn::IfThenElseZero(hn::RebindMask(floats, chosen), value);
    }
  }
  static HWY_INLINE Vector add(Vector sum, const Input& tap, std::int64_t channel, auto access) {
    return sum + start(tap, channel, access);
  }
};

}  // namespace keirin::engines::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
