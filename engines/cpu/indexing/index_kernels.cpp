#include "engines/cpu/indexing/index_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/indexing/index_kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<std::int64_t> longs;
constexpr std::int64_t long_lanes = hn::MaxLanes(longs);
using LongVector = hn::Vec<decltype(longs)>;

template <class Index>
HWY_INLINE LongVector load(const Index* indices) {
  if constexpr (sizeof(Index) == sizeof(std::int64_t)) {
    return hn::LoadU(longs, indices);
  } else {
    return hn::PromoteTo(longs, hn::LoadU(hn::Rebind<Index, decltype(longs)>(), indices));
  }
}

template <class Index>
std::int64_t count_valid(const void* indices, std::int64_t first, std::int64_t count,
                         std::int64_t lowest, std::int64_t length) {
  const Index* const from = static_cast<const Index*>(indices) + first;
  const LongVector low = hn::Set(longs, lowest);
  const LongVector high = hn::Set(longs, length - 1);
  std::int64_t done = 0;
  for (; done + long_lanes <= count; done += long_lanes) {
    const LongVector index = load(from + done);
    if (!hn::AllFalse(longs, hn::IsNegative((index - low) | (high - index)))) break;
  }
  return done;
}

template <class Index>
std::int64_t to_offsets(const void* indices, std::int64_t first, PickedAxis axis, std::int64_t step,
                        std::span<std::int64_t> offsets) {
  const Index* const from = static_cast<const Index*>(indices) + first;
  const LongVector length = hn::Set(longs, axis.length);
  const LongVector stride = hn::Set(longs, axis.stride);
  const LongVector advance = hn::Set(longs, step * long_lanes);
  LongVector steps = hn::Iota(longs, 0) * hn::Set(longs, step);
  std::int64_t done = 0;
  for (; done + long_lanes <= std::ssize(offsets); done += long_lanes, steps += advance) {
    LongVector index = load(from + done);
    index += hn::BroadcastSignBit(index) & length;  // A negative one counts from the end.
    // Only AVX-512 multiplies 64-bit lanes in one instruction.
    hn::StoreU((axis.stride == 1 ? index : index * stride) + steps, longs, &offsets[done]);
  }
  return done;
}

IndexKernels kernels_for(Type type) {
  if (type == s64) return {count_valid<std::int64_t>, to_offsets<std::int64_t>};
  return {count_valid<std::int32_t>, to_offsets<std::int32_t>};
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

IndexKernels index_kernels(Type type, InstructionSet set) {
  return KEIRIN_DISPATCH(set, kernels_for)(type);
}

}  // namespace keirin::engines
#endif
