#include "engines/cpu/softmax/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/softmax/kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lines-inl.h"
#include "engines/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

struct MaxOfNumbers {
  static constexpr float identity = -math::infinity;
  static HWY_INLINE auto combine(auto a, auto b) { return hn::Max(a, b); }
};

void find_maximum(const TileShape& tile, ConstBlock x) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    line.fold(MaxOfNumbers(), [&](auto at) KEIRIN_VECTOR_LAMBDA { return at.load(x); });
  });
}

void exponentiate(const TileShape& tile, ConstBlock x, Block y) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector top = line.value(line_maximum);
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA {
      const Vector power = math::exp_no_overflow(at.load(x) - top);
      at.store(power, y);
      return power;
    });
  });
}

void scale(const TileShape& tile, Block y) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector factor = line.value(line_factor);
    line.each([&](auto at) KEIRIN_VECTOR_LAMBDA { at.store(at.load(y) * factor, y); });
  });
}

void subtract(const TileShape& tile, ConstBlock x, Block y) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector top = line.value(line_maximum);
    const Vector log_sum = line.value(line_factor);
    line.each([&](auto at) KEIRIN_VECTOR_LAMBDA { at.store(at.load(x) - top - log_sum, y); });
  });
}

void sum_gradient(const TileShape& tile, ConstBlock y, ConstBlock dy, bool log) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA {
      return log ? at.load(dy) : at.load(dy) * at.load(y);
    });
  });
}

void gradient(const TileShape& tile, ConstBlock y, ConstBlock dy, bool log, Block dx) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector sum = line.value(line_factor);
    line.each([&](auto at) KEIRIN_VECTOR_LAMBDA {
      at.store(log ? hn::NegMulAdd(math::exp(at.load(y)), sum, at.load(dy))
                   : at.load(y) * (at.load(dy) - sum),
               dx);
    });
  });
}

SoftmaxKernels kernels() {
  return {find_maximum, exponentiate, scale, subtract, sum_gradient, gradient};
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

SoftmaxKernels softmax_kernels(InstructionSet set) { return KEIRIN_DISPATCH(set, kernels)(); }

}  // namespace keirin::engines
#endif
