#include "engines/cpu/conv/kn2row_kernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/conv/kn2row_kernel.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/unroll-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

template <int Pixels>
HWY_INLINE void add_to_pixels(const TapProducts& line, std::int64_t first) {
  float* const to = line.sums + first * lanes;
  Vector sums[Pixels];
  KEIRIN_UNROLL
  for (int at = 0; at < Pixels; ++at) sums[at] = hn::Load(floats, to + at * lanes);
  const float* from = line.products.row(first);
  for (std::int64_t tap = 0; tap < line.taps; ++tap, from += line.tap_step) {
    KEIRIN_UNROLL
    for (int at = 0; at < Pixels; ++at) {
      sums[at] += hn::LoadU(floats, from + at * line.products.pitch);
    }
  }
  KEIRIN_UNROLL
  for (int at = 0; at < Pixels; ++at) hn::Store(sums[at], floats, to + at * lanes);
}

void add_taps(const TapProducts& shared) {
  constexpr int together = 4;
  const TapProducts line = shared;  // The stores cannot alias a copy.
  std::int64_t pixel = 0;
  for (; pixel + together <= line.pixels; pixel += together) add_to_pixels<together>(line, pixel);
  for (; pixel < line.pixels; ++pixel) add_to_pixels<1>(line, pixel);
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

AddTapsKernel add_taps_kernel(InstructionSet set) { return KEIRIN_DISPATCH(set, add_taps); }

}  // namespace keirin::engines
#endif
