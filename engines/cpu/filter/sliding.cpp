#include "engines/cpu/filter/sliding.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/filter/sliding.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"
#include "engines/cpu/simd/unroll-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::filter::HWY_NAMESPACE {
namespace {

using namespace engines::HWY_NAMESPACE;

/// Enough independent chains for the latency of a maximum that keeps NaNs.
constexpr int vectors_at_once = 8;

template <Fold fold, class T>
struct Sliding {
  static constexpr hn::ScalableTag<T> tag{};
  static constexpr std::int64_t channels = hn::MaxLanes(tag);
  using Values = hn::Vec<hn::ScalableTag<T>>;

  static HWY_INLINE Values neutral() {
    if constexpr (std::is_integral_v<T>) {
      return hn::Set(tag, std::numeric_limits<T>::lowest());
    } else {
      return splat(neutral_of(fold));
    }
  }

  static HWY_INLINE Values joined(Values a, Values b) {
    if constexpr (std::is_integral_v<T>) {
      return hn::Max(a, b);
    } else {
      return fold == Fold::max ? maximum(a, b) : a + b;
    }
  }

  /// Does so many vectors of channels, for the outputs of one line that share a pivot.
  template <int count>
  static HWY_INLINE void around_pivot(const AxisSweep& sweep, Range outputs, std::int64_t line,
                                      std::int64_t channel, auto access) {
    const Taps* const taps = sweep.filter->taps.data();
    const std::int64_t pivot = taps[outputs.begin].pivot;
    const auto pixel_of = [&](const PixelLines& lines, std::int64_t position) {
      return reinterpret_cast<T*>(lines.data + line * lines.pitch + position * lines.step) +
             channel;
    };
    const PixelLines input = sweep.input;
    const PixelLines output = sweep.output;
    const std::int64_t first_input = sweep.first_input;
    const std::int64_t first_output = sweep.outputs.begin;
    Values folded[count];
    const auto add = [&](std::int64_t position) KEIRIN_VECTOR_LAMBDA {
      const T* const from = pixel_of(input, position - first_input);
      KEIRIN_UNROLL
      for (int v = 0; v < count; ++v) {
        folded[v] = joined(folded[v], access.load(from + v * channels, tag));
      }
    };

    KEIRIN_UNROLL
    for (Values& values : folded) values = neutral();
    for (std::int64_t at = outputs.end - 1, position = pivot; at >= outputs.begin; --at) {
      while (position > taps[at].first) add(--position);
      T* const to = pixel_of(output, at - first_output);
      KEIRIN_UNROLL
      for (int v = 0; v < count; ++v) access.store(folded[v], to + v * channels);
    }

    const bool divides = fold == Fold::average && sweep.line_taps;
    KEIRIN_UNROLL
    for (Values& values : folded) values = neutral();
    for (std::int64_t at = outputs.begin, position = pivot; at < outputs.end; ++at) {
      while (position < taps[at].first + taps[at].count) add(position++);
      T* const to = pixel_of(output, at - first_output);
      const float divisor =
          divides ? sweep.divisor * taps[at].divisor * sweep.line_taps[line].divisor : 1;
      KEIRIN_UNROLL
      for (int v = 0; v < count; ++v) {
        Values whole = joined(folded[v], access.load(to + v * channels, tag));
        if constexpr (fold == Fold::average) {
          if (divides) whole /= splat(divisor);
        }
        access.store(whole, to + v * channels);
      }
    }
  }

  static void run(const AxisSweep& sweep) {
    const std::vector<Taps>& taps = sweep.filter->taps;
    for (std::int64_t line = 0; line < sweep.lines; ++line) {
      for (Range run = {0, sweep.outputs.begin}; run.end < sweep.outputs.end;) {
        run.begin = run.end;
        while (run.end < sweep.outputs.end && taps[run.end].pivot == taps[run.begin].pivot) {
          ++run.end;
        }
        std::int64_t channel = 0;
        for (; channel + vectors_at_once * channels <= sweep.channels;
             channel += vectors_at_once * channels) {
          around_pivot<vectors_at_once>(sweep, run, line, channel, Whole());
        }
        for (; channel + 2 * channels <= sweep.channels; channel += 2 * channels) {
          around_pivot<2>(sweep, run, line, channel, Whole());
        }
        for (; channel < sweep.channels; channel += channels) {
          around_pivot<1>(sweep, run, line, channel, Part{sweep.channels - channel});
        }
      }
    }
  }
};

SweepKernel kernel_for(Fold fold, Type type) {
  if (fold == Fold::average && type == f32) return Sliding<Fold::average, float>::run;
  if (fold != Fold::max) return nullptr;
  if (type == s8) return Sliding<Fold::max, std::int8_t>::run;
  if (type == u8) return Sliding<Fold::max, std::uint8_t>::run;
  return type == f32 ? Sliding<Fold::max, float>::run : nullptr;
}

}  // namespace
}  // namespace keirin::engines::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines::filter {

SweepKernel sliding_kernel(Fold fold, Type type, InstructionSet set) {
  return KEIRIN_DISPATCH(set, kernel_for)(fold, type);
}

}  // namespace keirin::engines::filter
#endif
