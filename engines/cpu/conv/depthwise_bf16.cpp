// The depthwise kernel that widens bf16 as it loads them.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/conv/depthwise_bf16.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/conv/depthwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

struct Bf16Pixels {
  using Element = Bf16Codec::Code;
  static constexpr TileFeatures features = affordable(half_floats);

  explicit Bf16Pixels(const DepthwiseLine& /*line*/) {}
  static const Element* padding() { return zeros<Element>.data(); }
  HWY_INLINE Vector load(const Element* from, auto access) const {
    return Bf16Codec::decode(access.load(from));
  }
};

constexpr DepthwiseKernel bf16_kernel = kernel_for<Bf16Pixels>;

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

DepthwiseKernel depthwise_bf16_kernel(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, bf16_kernel);
}

}  // namespace keirin::engines
#endif
