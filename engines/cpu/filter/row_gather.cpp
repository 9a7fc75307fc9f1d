#include "engines/cpu/filter/row_gather.hpp"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/filter/row_gather.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::filter::HWY_NAMESPACE {
namespace {

using namespace engines::HWY_NAMESPACE;

template <bool sums>
void gather_rows(const AxisSweep& sweep, const GatherTables& tables) {
  const std::int64_t first = sweep.outputs.begin * sweep.channels;
  const IntVector origin =
      hn::Set(ints, static_cast<std::int32_t>(sweep.first_input * sweep.channels));
  const Vector neutral = splat(sums ? -0.F : -std::numeric_limits<float>::infinity());
  for (std::int64_t line = 0; line < sweep.lines; ++line) {
    const auto* from = reinterpret_cast<const float*>(sweep.input.data + line * sweep.input.pitch);
    auto* to = reinterpret_cast<float*>(sweep.output.data + line * sweep.output.pitch);
    const Vector divisor = splat(sweep.divisor * sweep.line_taps[line].divisor);
    const std::int64_t count = sweep.outputs.size() * sweep.channels;
    for_each_vector(count, [&](std::int64_t index, auto part) KEIRIN_VECTOR_LAMBDA {
      Vector folded = neutral;
      Vector missing = splat(static_cast<float>(sweep.without_taps));
      for (std::int64_t tap = 0; tap < tables.taps; ++tap, missing = neutral) {
        const std::int64_t entry = tap * tables.pitch + first + index;
        const IntVector offsets = hn::LoadU(ints, &tables.offsets[entry]);
        const auto present = hn::And(hn::RebindMask(floats, offsets >= origin),
                                     hn::FirstN(floats, std::min(lanes, count - index)));
        const Vector value =
            hn::MaskedGatherIndexOr(missing, present, floats, from, offsets - origin);
        folded = sums ? hn::MulAdd(value, hn::LoadU(floats, &tables.weights[entry]), folded)
                      : maximum(folded, value);
      }
      if (sums) folded /= divisor * hn::LoadU(floats, &tables.divisors[first + index]);
      part.store(folded, to + index);
    });
  }
}

void gather_sums(const AxisSweep& sweep, const GatherTables& tables) {
  gather_rows<true>(sweep, tables);
}
void gather_maxima(const AxisSweep& sweep, const GatherTables& tables) {
  gather_rows<false>(sweep, tables);
}

}  // namespace
}  // namespace keirin::engines::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines::filter {

RowGather::RowGather(const AxisFilter& filter, Fold fold, std::int64_t channels, InstructionSet set)
    : kernel_(fold == Fold::max ? KEIRIN_DISPATCH(set, gather_maxima)
                                : KEIRIN_DISPATCH(set, gather_sums)) {
  const std::int64_t taps = std::max<std::int64_t>(1, filter.most_taps());
  const std::int64_t pitch = filter.outputs() * channels + max_lanes;
  tables_ = {taps, pitch, std::vector<std::int32_t>(taps * pitch, -1),
             std::vector<float>(taps * pitch, 1), std::vector<float>(pitch, 1)};
  for (std::int64_t output = 0; output < filter.outputs(); ++output) {
    const Taps& own = filter.taps[output];
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const std::int64_t entry = output * channels + channel;
      tables_.divisors[entry] = own.divisor;
      for (std::int64_t tap = 0; tap < own.count; ++tap) {
        if (filter.weight(own, tap) == 0) continue;
        tables_.offsets[tap * pitch + entry] =
            static_cast<std::int32_t>((own.first + tap * filter.step) * channels + channel);
        tables_.weights[tap * pitch + entry] = filter.weight(own, tap);
      }
    }
  }
}

}  // namespace keirin::engines::filter
#endif
