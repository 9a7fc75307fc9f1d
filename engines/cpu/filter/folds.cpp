// There is one loop for each number of taps, so none has a loop over taps in it, and its vectors
// are independent of each other.
#include "engines/cpu/filter/folds.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/filter/folds.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/filter/folds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::filter::HWY_NAMESPACE {
namespace {

/// Calls `body(moved, labels_moved, output)` for each repeat, with how far the taps have moved.
template <class Rule, class Body>
HWY_INLINE void for_each_repeat(const Group& group, const Body& body) {
  const Repeat lines = group.lines;
  const Repeat run = group.run;
  for (std::int64_t line = 0; line < lines.times; ++line) {
    Output output = {group.output + line * lines.output,
                     group.output_labels + line * lines.output_labels, splat(1), splat(1), false};
    if (Rule::divides && group.line_taps) {
      const float divisor = group.divisor * group.line_taps[line].divisor;
      output.divisor = splat(divisor);
      output.reciprocal = splat(1 / divisor);
      output.divides = divisor != 1;
    }
    std::int64_t moved = line * lines.input;
    std::int64_t labels_moved = line * lines.input_labels;
    for (std::int64_t repeat = 0; repeat < run.times; ++repeat) {
      body(moved, labels_moved, output);
      moved += run.input;
      labels_moved += run.input_labels;
      output.pixel += run.output;
      output.labels += run.output_labels;
    }
  }
}

HWY_INLINE Input input_of(const Tap& tap) {
  return {tap.pixel, tap.labels, splat(tap.weight), splat(tap.label)};
}

HWY_INLINE Input moved_by(const Input& tap, std::int64_t pixel, std::int64_t labels) {
  return {tap.pixel + pixel, tap.labels + labels, tap.weight, tap.label};
}

template <class Rule>
constexpr bool can_resume = requires(Output output) { Rule::resume(output, 0, Whole()); };

template <class Rule>
HWY_INLINE auto begin(bool resumes, const Input& tap, const Output& output, std::int64_t channel,
                      auto access) {
  if constexpr (can_resume<Rule>) {
    if (resumes) return Rule::add(Rule::resume(output, channel, access), tap, channel, access);
  }
  return Rule::start(tap, channel, access);
}

template <class Rule, int count, bool resumes>
void fold(const Group& group) {
  Input taps[count];
  HWY_UNROLL(9)
  for (int tap = 0; tap < count; ++tap) taps[tap] = input_of(group.taps[tap]);
  const std::int64_t end = group.channels.end;
  const std::int64_t last = end - Rule::channels;
  const auto fold_vector = [&](auto moved, auto labels_moved, const Output& output,
                               std::int64_t channel, auto access) KEIRIN_VECTOR_LAMBDA {
    auto state =
        begin<Rule>(resumes, moved_by(taps[0], moved, labels_moved), output, channel, access);
    HWY_UNROLL(9)
    for (int tap = 1; tap < count; ++tap) {
      state = Rule::add(state, moved_by(taps[tap], moved, labels_moved), channel, access);
    }
    Rule::store(state, output, channel, access);
  };
  if constexpr (has_masks && !resumes) {
    if (last < 0) {
      return for_each_repeat<Rule>(
          group, [&](auto moved, auto labels_moved, const Output& output) KEIRIN_VECTOR_LAMBDA {
            fold_vector(moved, labels_moved, output, 0, Part{end});
          });
    }
  }
  for_each_repeat<Rule>(
      group, [&](auto moved, auto labels_moved, const Output& output) KEIRIN_VECTOR_LAMBDA {
        // A ragged end takes a second round, for one vector that overlaps the last whole one.
        for (std::int64_t channel = 0; channel < end;) {
          channel = std::min(channel, last);
          do {
            fold_vector(moved, labels_moved, output, channel, Whole());
            channel += Rule::channels;
          } while (channel <= last);
        }
      });
}

template <class Rule>
void fold_ragged(const Group& group) {
  const std::int64_t channel = group.channels.begin;
  const Part access = {group.channels.size()};
  for_each_repeat<Rule>(
      group, [&](auto moved, auto labels_moved, const Output& output) KEIRIN_VECTOR_LAMBDA {
        const auto tap_at = [&](int tap) KEIRIN_VECTOR_LAMBDA {
          return moved_by(input_of(group.taps[tap]), moved, labels_moved);
        };
        auto state = begin<Rule>(group.resumes, tap_at(0), output, channel, access);
        for (int tap = 1; tap < group.count; ++tap) {
          state = Rule::add(state, tap_at(tap), channel, access);
        }
        Rule::store(state, output, channel, access);
      });
}

template <class Rule, int... fewer>
constexpr FoldKernels table_of(Type output, std::integer_sequence<int, fewer...> /*counts*/) {
  return {Rule::channels,
          has_masks ? 1 : Rule::channels,
          output,
          sizeof...(fewer),
          {fold<Rule, fewer + 1, false>...},
          can_resume<Rule> ? fold<Rule, resumed_group_taps, true> : nullptr,
          fold_ragged<Rule>};
}

/// Loops for more than a few taps are compiled only for the rules that take whole windows.
template <class Rule, Type output = f32, int most_taps = resumed_group_taps>
constexpr FoldKernels kernels =
    table_of<Rule>(output, std::make_integer_sequence<int, most_taps>());

template <class T, Type type>
const FoldKernels* labelled_max(Labels labels) {
  constexpr int most_taps = type == f32 ? most_group_taps : resumed_group_taps;
  if (labels != Labels::none) return &kernels<LabelledMax<T, true>, type>;
  return &kernels<LabelledMax<T, false>, type, most_taps>;
}

template <template <class> class Rule>
const FoldKernels* widening(Type input) {
  if (input == bf16) return &kernels<Rule<Bf16Codec>>;
  if (input == f16) return &kernels<Rule<F16Codec>>;
  return input == f32 ? &kernels<Rule<F32Codec>, f32, most_group_taps> : nullptr;
}

const FoldKernels* for_floats(Fold fold, Type input, Labels labels) {
  if (fold == Fold::max) return widening<Max>(input);
  if (fold == Fold::labelled_max || fold == Fold::route) {
    if (input != f32) return nullptr;
    if (fold == Fold::labelled_max) return labelled_max<float, f32>(labels);
    return labels == Labels::bytes ? &kernels<Route<std::uint8_t>, f32, most_group_taps>
                                   : &kernels<Route<float>>;
  }
  if (input == s8) return &kernels<Blend<ByteCodec<std::int8_t>>>;
  if (input == u8) return &kernels<Blend<ByteCodec<std::uint8_t>>>;
  return widening<Blend>(input);
}

template <class Byte, Type type>
const FoldKernels* for_bytes(Fold fold) {
  if (fold == Fold::average) return &kernels<ByteAverage<Byte>, type, most_group_taps>;
  return fold == Fold::max ? &kernels<IntegerMax<Byte>, type> : nullptr;
}

const FoldKernels* for_integers(Fold fold, Type type, Labels labels) {
  if (type == s8) return for_bytes<std::int8_t, s8>(fold);
  if (type == u8) return for_bytes<std::uint8_t, u8>(fold);
  if (type != s32) return nullptr;
  if (fold == Fold::labelled_max) return labelled_max<std::int32_t, s32>(labels);
  return fold == Fold::max ? &kernels<IntegerMax<std::int32_t>, s32> : nullptr;
}

}  // namespace
}  // namespace keirin::engines::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines::filter {

const FoldKernels* float_folds(Fold fold, Type input, Labels labels, InstructionSet set) {
  return KEIRIN_DISPATCH(set, for_floats)(fold, input, labels);
}

const FoldKernels* integer_folds(Fold fold, Type type, Labels labels, InstructionSet set) {
  return KEIRIN_DISPATCH(set, for_integers)(fold, type, labels);
}

}  // namespace keirin::engines::filter
#endif
