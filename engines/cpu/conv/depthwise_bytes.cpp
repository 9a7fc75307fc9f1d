// The depthwise kernel that widens bytes as it loads them.
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/conv/depthwise_bytes.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/conv/depthwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// A byte in the low bits of 2^23 is that much more, so subtracting both converts it exactly.
class BytePixels {
 public:
  using Element = std::uint8_t;
  static constexpr TileFeatures features = affordable(quantizing);

  HWY_INLINE explicit BytePixels(const DepthwiseLine& line)
      : bits_(std::bit_cast<std::int32_t>(0x1p23F) | line.shift.flip),
        zero_(0x1p23F + line.shift.zero) {
    padding_.fill(line.shift.zero ^ line.shift.flip);
  }
  const Element* padding() const { return padding_.data(); }
  HWY_INLINE Vector load(const Element* from, auto access) const {
    const IntVector bytes = hn::PromoteTo(ints, access.load(from));
    return hn::BitCast(floats, bytes ^ hn::Set(ints, bits_)) - splat(zero_);
  }

 private:
  std::int32_t bits_;
  float zero_;
  std::array<Element, block_channels> padding_;
};

constexpr DepthwiseKernel bytes_kernel = kernel_for<BytePixels>;

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

DepthwiseKernel depthwise_bytes_kernel(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, bytes_kernel);
}

}  // namespace keirin::engines
#endif
