// The depthwise kernels for pixels of floats.
#include "engines/cpu/conv/depthwise_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/conv/depthwise_kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/conv/depthwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

void add_products(ConstBlock a, ConstBlock b, std::int64_t pixels, std::int64_t channels,
                  float* sums) {
  const auto add = [&](std::int64_t channel, auto width, auto access) KEIRIN_VECTOR_LAMBDA {
    constexpr int vectors = decltype(width)::value;
    Vector totals[vectors];
    KEIRIN_UNROLL
    for (int v = 0; v < vectors; ++v) totals[v] = hn::LoadU(floats, sums + channel + v * lanes);
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      KEIRIN_UNROLL
      for (int v = 0; v < vectors; ++v) {
        totals[v] = hn::MulAdd(access.load(a.row(pixel) + channel + v * lanes),
                               access.load(b.row(pixel) + channel + v * lanes), totals[v]);
      }
    }
    KEIRIN_UNROLL
    for (int v = 0; v < vectors; ++v) hn::StoreU(totals[v], floats, sums + channel + v * lanes);
  };
  std::int64_t channel = 0;
  for (; channel + 4 * lanes <= channels; channel += 4 * lanes) add(channel, Index<4>(), Whole{});
  for (; channel < channels; channel += lanes) add(channel, Index<1>(), Part{channels - channel});
}

constexpr DepthwiseKernels depthwise_table = {kernel_for<FloatPixels>, add_products};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const DepthwiseKernels& depthwise_kernels(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, depthwise_table);
}

}  // namespace keirin::engines
#endif
