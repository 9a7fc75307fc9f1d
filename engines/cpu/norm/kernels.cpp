#include "engines/cpu/norm/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/norm/kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/sweep/lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

void sum(const TileShape& tile, ConstBlock x) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA { return at.load(x); });
  });
}

void keep_mean(const Band& band, double count) {
  for_all_lines(band, [&](BandLines lines) KEIRIN_VECTOR_LAMBDA {
    lines.set(line_mean, lines.total(0, 1 / count));
  });
}

void sum_deviations(const TileShape& tile, ConstBlock x) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector mean = line.value(line_mean);
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA {
      const Vector deviation = mean - at.load(x);
      return Weighted{deviation, deviation};
    });
  });
}

void keep_variance(const Band& band, double count, bool centred) {
  for_all_lines(band, [&](BandLines lines) KEIRIN_VECTOR_LAMBDA {
    const Vector drift = centred ? lines.total(0, 1 / count) : splat(0);
    const Vector variance = hn::NegMulAdd(drift, drift, lines.total(1, 1 / count));
    // Around an infinite mean the drift is NaN.
    lines.set(line_mean, lines.value(line_mean) - hn::IfThenZeroElse(hn::IsNaN(drift), drift));
    lines.set(line_variance, at_least(variance, splat(0)));
  });
}

void invert_deviation(const Band& band, float epsilon) {
  for_all_lines(band, [&](BandLines lines) KEIRIN_VECTOR_LAMBDA {
    const Vector deviation = hn::Sqrt(lines.value(line_variance) + splat(epsilon));
    lines.set(line_deviation, deviation);
    lines.set(line_inverse_deviation, splat(1) / deviation);
  });
}

/// Whether a deviation may be the exact root of its variance, for which it has at most 12 bits.
/// Then a quotient by it may be exact too, and must be. Any other is rounded already, and a product
/// with its reciprocal is as good.
HWY_INLINE auto may_be_exact(Vector deviation) {
  return hn::RebindMask(floats, hn::ShiftLeft<20>(hn::BitCast(ints, deviation)) == hn::Zero(ints));
}

template <class Parameter>
void normalise_with(const TileShape& tile, ConstBlock x, Parameter scale, Parameter shift,
                    Block y) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector mean = line.value(line_mean);
    const Vector deviation = line.value(line_deviation);
    // On x86, only what is subtracted can come straight from memory.
    const Vector negated_inverse = hn::Neg(line.value(line_inverse_deviation));
    const auto store_each = [&](auto xhat_of) KEIRIN_VECTOR_LAMBDA {
      line.each([&](auto at) KEIRIN_VECTOR_LAMBDA {
        at.store(hn::MulAdd(xhat_of(mean - at.load(x)), at.load(scale), at.load(shift)), y);
      });
    };
    const auto divides = may_be_exact(deviation);
    if (HWY_LIKELY(hn::AllFalse(floats, divides))) {
      return store_each([&](Vector negated)
                            KEIRIN_VECTOR_LAMBDA { return negated * negated_inverse; });
    }
    store_each([&](Vector negated) KEIRIN_VECTOR_LAMBDA {
      return hn::IfThenElse(divides, negated / hn::Neg(deviation), negated * negated_inverse);
    });
  });
}

/// The loop is so short that knowing the parameters' steps saves a quarter of it.
void normalise(const TileShape& tile, ConstBlock x, Spread scale, Spread shift, Block y) {
  if (scale.step == 0 || shift.step == 0) return normalise_with(tile, x, scale, shift, y);
  normalise_with<ConstBlock>(tile, x, {scale.data, scale.pitch}, {shift.data, shift.pitch}, y);
}

void sum_gradient(const TileShape& tile, ConstBlock x, ConstBlock dy, Spread scale) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector mean = line.value(line_mean);
    const Vector inverse = line.value(line_inverse_deviation);
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA {
      const Vector h = at.load(dy) * at.load(scale);
      return Weighted{h, (at.load(x) - mean) * inverse};
    });
  });
}

void keep_gradient_means(const Band& band, double count, bool centred) {
  for_all_lines(band, [&](BandLines lines) KEIRIN_VECTOR_LAMBDA {
    lines.set(line_mean_h, centred ? lines.total(0, 1 / count) : splat(0));
    lines.set(line_mean_h_xhat, lines.total(1, 1 / count));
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
                             Spread inverse_deviation) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA {
      return Weighted{at.load(dy), (at.load(x) - at.load(mean)) * at.load(inverse_deviation)};
    });
  });
}

constexpr NormKernels norm_table = {
    sum,       keep_mean,    sum_deviations,      keep_variance, invert_deviation,
    normalise, sum_gradient, keep_gradient_means, gradient,      sum_parameter_gradients};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const NormKernels& norm_kernels(InstructionSet set) { return *KEIRIN_DISPATCH(set, norm_table); }

}  // namespace keirin::engines
#endif
