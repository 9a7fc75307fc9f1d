#include "engines/cpu/filter/row_gather.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/filter/row_gather.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/codecs-inl.h"
#include "engines/cpu/simd/unroll-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::filter::HWY_NAMESPACE {
namespace {

using namespace engines::HWY_NAMESPACE;

using OutputVector = GatherTables::OutputVector;

template <Fold fold>
HWY_INLINE Vector weighted(Vector value, Vector weight) {
  return fold == Fold::max ? value : value * weight;
}

template <Fold fold>
HWY_INLINE Vector with_tap(Vector folded, Vector value, Vector weight) {
  return fold == Fold::max ? maximum(folded, value) : hn::MulAdd(value, weight, folded);
}

/// A stretch of one or two vectors, in registers.
template <Fold fold, class Codec, int vectors>
struct Folded {
  HWY_INLINE Folded(const std::byte* line, Part last, Vector weight)
      : last(last),
        low(weighted<fold>(load(line, 0), weight)),
        high(weighted<fold>(load(line, vectors - 1), weight)) {}

  HWY_INLINE void add(const std::byte* line, Vector weight) {
    low = with_tap<fold>(low, load(line, 0), weight);
    high = with_tap<fold>(high, load(line, vectors - 1), weight);
  }

  HWY_INLINE Vector at(IntVector places) const {
    const auto indices = hn::IndicesFromVec(floats, places);
    return vectors == 1 ? hn::TableLookupLanes(low, indices)
                        : hn::TwoTablesLookupLanes(floats, low, high, indices);
  }

  HWY_INLINE Vector load(const std::byte* line, int vector) const {
    const auto* const from = reinterpret_cast<const typename Codec::Code*>(line) + vector * lanes;
    return Codec::decode(vector + 1 == vectors ? last.load(from) : Whole().load(from));
  }

  Part last;
  Vector low;
  Vector high;
};

/// Stores `result_of(line)` for every line of every plane. It is given where the line's first
/// element would be.
template <Fold fold>
HWY_INLINE void for_each_line(const AxisSweep& sweep, const GatherTables& tables, Range outputs,
                              const auto& result_of) {
  const PixelLines input = sweep.input;
  const PixelLines output = sweep.output;
  const std::int64_t lines = sweep.lines;
  const std::int64_t planes = tables.planes_of(sweep.channels);
  const std::byte* first_from = input.data - sweep.first_input * input.step;
  std::byte* first_to =
      output.data + (outputs.begin - sweep.outputs.begin * tables.channels) * sizeof(float);
  // The lines of one sweep have taps alike, and so the same divisor.
  const Vector divisors = hn::LoadU(floats, &tables.divisors[outputs.begin]) *
                          splat(sweep.divisor * sweep.line_taps->divisor);
  const Part part = {outputs.size()};
  for (std::int64_t plane = 0; plane < planes; ++plane) {
    const std::byte* from = first_from + plane * input.channel;
    std::byte* to = first_to + plane * output.channel;
    for (std::int64_t line = 0; line < lines; ++line, from += input.pitch, to += output.pitch) {
      const Vector result = result_of(from);
      part.store(fold == Fold::max ? result : result / divisors, reinterpret_cast<float*>(to));
    }
  }
}

template <Fold fold, class Codec, int vectors>
HWY_INLINE Vector with_stretch(Vector result, const std::byte* line,
                               const GatherTables::Stretch& stretch,
                               std::span<const SourceLine> sources, const GatherTables& tables) {
  line += stretch.inputs.begin * sizeof(typename Codec::Code);
  Folded<fold, Codec, vectors> folded(line + sources[0].input,
                                      {stretch.inputs.size() - (vectors - 1) * lanes},
                                      splat(sources[0].weight));
  for (const SourceLine& source : sources.subspan(1)) {
    folded.add(line + source.input, splat(source.weight));
  }
  for (std::int64_t tap = stretch.taps.begin; tap < stretch.taps.end; ++tap) {
    const IntVector places = hn::LoadU(ints, &tables.indices[tap * lanes]);
    const Vector value =
        hn::IfThenElse(hn::RebindMask(floats, hn::IsNegative(places)), splat(neutral_of(fold)),
                       folded.at(hn::ZeroIfNegative(places)));
    result = with_tap<fold>(result, value, hn::LoadU(floats, &tables.weights[tap * lanes]));
  }
  return result;
}

template <Fold fold, class Codec>
void gather_any(const AxisSweep& sweep, const GatherTables& tables, const OutputVector& vector) {
  const std::span stretches =
      std::span(tables.stretches).subspan(vector.stretches.begin, vector.stretches.size());
  const Vector start = hn::LoadU(floats, &tables.starts[vector.outputs.begin]);
  for_each_line<fold>(sweep, tables, vector.outputs, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    Vector result = start;
    for (const GatherTables::Stretch& stretch : stretches) {
      result = stretch.inputs.size() <= lanes
                   ? with_stretch<fold, Codec, 1>(result, line, stretch, sweep.sources, tables)
                   : with_stretch<fold, Codec, 2>(result, line, stretch, sweep.sources, tables);
    }
    return result;
  });
}

/// For a vector that `is_simple`.
template <Fold fold, int vectors, int sources, int taps>
void gather_few(const AxisSweep& sweep, const GatherTables& tables, const OutputVector& vector) {
  const GatherTables::Stretch& stretch = tables.stretches[vector.stretches.begin];
  const Part last = {stretch.inputs.size() - (vectors - 1) * lanes};
  std::int64_t offsets[sources];
  Vector source_weights[sources];
  KEIRIN_UNROLL
  for (int source = 0; source < sources; ++source) {
    offsets[source] = sweep.sources[source].input + stretch.inputs.begin * sizeof(float);
    source_weights[source] = splat(sweep.sources[source].weight);
  }
  IntVector places[taps];
  Vector weights[taps];
  hn::Mask<decltype(floats)> absent[taps];
  KEIRIN_UNROLL
  for (int tap = 0; tap < taps; ++tap) {
    const std::int64_t entry = (stretch.taps.begin + tap) * lanes;
    const IntVector own = hn::LoadU(ints, &tables.indices[entry]);
    absent[tap] = hn::RebindMask(floats, hn::IsNegative(own));
    // A maximum may take its first tap again in place of one that it lacks.
    places[tap] = hn::IfNegativeThenElse(own, tap == 0 ? hn::Zero(ints) : places[0], own);
    weights[tap] = hn::LoadU(floats, &tables.weights[entry]);
  }
  for_each_line<fold>(sweep, tables, vector.outputs, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    Folded<fold, F32Codec, vectors> folded(line + offsets[0], last, source_weights[0]);
    KEIRIN_UNROLL
    for (int source = 1; source < sources; ++source) {
      folded.add(line + offsets[source], source_weights[source]);
    }
    Vector result = weighted<fold>(folded.at(places[0]), weights[0]);
    KEIRIN_UNROLL
    for (int tap = 1; tap < taps; ++tap) {
      const Vector next = with_tap<fold>(result, folded.at(places[tap]), weights[tap]);
      result = fold == Fold::max ? next : hn::IfThenElse(absent[tap], result, next);
    }
    return result;
  });
}

template <Fold fold, int... index>
constexpr auto few_table(std::integer_sequence<int, index...> /*indices*/) {
  constexpr int most = most_unrolled_taps;
  return std::array{
      gather_few<fold, index / most / most + 1, index / most % most + 1, index % most + 1>...};
}

template <Fold fold, class Codec>
auto kernel_of(const OutputVector& vector, std::int64_t sources, const GatherTables& tables) {
  constexpr int most = most_unrolled_taps;
  if (std::is_same_v<Codec, F32Codec> && vector.is_simple && sources <= most) {
    static constexpr auto few = few_table<fold>(std::make_integer_sequence<int, 2 * most * most>());
    const auto& [inputs, taps] = tables.stretches[vector.stretches.begin];
    const int second = inputs.size() > lanes ? 1 : 0;
    if (taps.size() <= most) return few[(second * most + sources - 1) * most + taps.size() - 1];
  }
  return &gather_any<fold, Codec>;
}

template <Fold fold, class Codec>
void gather_rows(const AxisSweep& sweep, const GatherTables& tables) {
  const auto vector_at = [&](std::int64_t pixel) {
    return std::ranges::lower_bound(tables.vectors, pixel * tables.channels, {},
                                    [](const auto& vector) { return vector.outputs.begin; });
  };
  for (const OutputVector& vector :
       std::span(vector_at(sweep.outputs.begin), vector_at(sweep.outputs.end))) {
    kernel_of<fold, Codec>(vector, std::ssize(sweep.sources), tables)(sweep, tables, vector);
  }
}

template <Fold fold>
RowGather::Kernel reading(Type input) {
  if (input == bf16) return gather_rows<fold, Bf16Codec>;
  if (input == f16) return gather_rows<fold, F16Codec>;
  if (input == s8) return gather_rows<fold, ByteCodec<std::int8_t>>;
  if (input == u8) return gather_rows<fold, ByteCodec<std::uint8_t>>;
  return input == f32 ? gather_rows<fold, F32Codec> : nullptr;
}

RowGather::Kernel kernel_for(Fold fold, Type input) {
  if (fold == Fold::max) return reading<Fold::max>(input);
  return fold == Fold::blend || fold == Fold::average ? reading<Fold::blend>(input) : nullptr;
}

}  // namespace
}  // namespace keirin::engines::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines::filter {

RowGather::Kernel gather_kernel(Fold fold, Type input, InstructionSet set) {
  return KEIRIN_DISPATCH(set, kernel_for)(fold, input);
}

}  // namespace keirin::engines::filter
#endif
