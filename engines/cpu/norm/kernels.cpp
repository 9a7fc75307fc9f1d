#include "engines/cpu/norm/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/norm/kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

void sum(const TileShape& tile, ConstBlock x) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA { return at.load(x); });
  });
}

void sum_deviations(const TileShape& tile, ConstBlock x) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector mean = line.value(line_mean);
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA {
      const Vector deviation = at.load(x) - mean;
      return Terms{deviation, deviation * deviation};
    });
  });
}

void invert_variances(float* variances, std::int64_t count, float epsilon) {
  for (float* next = variances; next < variances + count; next += lanes) {
    const Vector variance = Part{variances + count - next}.load(next);
    hn::StoreU(splat(1) / hn::Sqrt(variance + splat(epsilon)), floats, next);
  }
}

void normalise(const TileShape& tile, ConstBlock x, Spread scale, Spread shift, Block y) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector mean = line.value(line_mean);
    const Vector inverse = line.value(line_inverse_deviation);
    line.each([&](auto at) KEIRIN_VECTOR_LAMBDA {
      at.store(hn::MulAdd((at.load(x) - mean) * inverse, at.load(scale), at.load(shift)), y);
    });
  });
}

void sum_gradient(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread scale) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector mean = line.value(line_mean);
    const Vector inverse = line.value(line_inverse_deviation);
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA {
      const Vector h = at.load(dy) * at.load(scale);
      return Terms{h, h * ((at.load(x) - mean) * inverse)};
    });
  });
}

void gradient(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread scale, Block dx) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector mean = line.value(line_mean);
    const Vector inverse = line.value(line_inverse_deviation);
    const Vector mean_h = line.value(line_mean_h);
    const Vector mean_h_xhat = line.value(line_mean_h_xhat);
    line.each([&](auto at) KEIRIN_VECTOR_LAMBDA {
      Vector h = at.load(dy) * at.load(scale);
      if (x.data) h = hn::NegMulAdd((at.load(x) - mean) * inverse, mean_h_xhat, h - mean_h);
      at.store(h * inverse, dx);
    });
  });
}

void sum_parameter_gradients(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread mean,
                             Spread variance, float epsilon) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA {
      const Vector deviation = hn::Sqrt(at.load(variance) + splat(epsilon));
      return Terms{at.load(dy), at.load(dy) * ((at.load(x) - at.load(mean)) / deviation)};
    });
  });
}

NormKernels kernels() {
  return {sum,          sum_deviations, invert_variances,       normalise,
          sum_gradient, gradient,       sum_parameter_gradients};
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

NormKernels norm_kernels(InstructionSet set) { return KEIRIN_DISPATCH(set, kernels)(); }

}  // namespace keirin::engines
#endif
