// Right sums from an instruction that flushes to zero.
//
// The bf16 dot product takes every subnormal factor, product and sum for 0. So 2^20 * 2^-130 gives
// 0, and so does a long sum of 2^-65 * 2^-65. In all else it is two fused multiply-adds, which
// `TileKernels::multiply_widened` does from the same factors, as two instructions.
//
// The least magnitude of each factor is therefore noted when it is packed, copied or about to be
// read. A task changes to the slower kernel once the instruction could flush anything, and keeps to
// it, since its partial sums may then be subnormal. Where nothing is flushed the two kernels give
// the same bits, so it does not matter how the threads cut the result into tasks.
#pragma once

#include <algorithm>
#include <limits>

namespace keirin::engines {

/// The least magnitude among some values, not counting zeros.
struct LeastMagnitude {
  float value = std::numeric_limits<float>::infinity();

  void include(LeastMagnitude other) { value = std::min(value, other.value); }
};

/// A bf16 has 8 bits, so a product of 2^-110 or more is a multiple of 2^-126. So is every sum of
/// such products, which is therefore normal or 0.
inline bool may_underflow(LeastMagnitude left, LeastMagnitude right) {
  return std::min(left.value, right.value) < std::numeric_limits<float>::min() ||
         left.value * right.value < 0x1p-110F;
}

}  // namespace keirin::engines
