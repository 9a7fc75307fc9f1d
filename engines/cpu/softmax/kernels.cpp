#include "engines/cpu/softmax/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/softmax/kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/math-inl.h"
#include "engines/cpu/sweep/lines-inl.h"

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

/// For a line of -inf to give zeros, its maximum must be finite.
void keep_maximum(const Band& band, SoftmaxForm form) {
  const Vector least = splat(form == SoftmaxForm::inf_as_zero ? std::numeric_limits<float>::lowest()
                                                              : -math::infinity);
  for_all_lines(band, [&](BandLines lines) KEIRIN_VECTOR_LAMBDA {
    lines.set(line_maximum, at_least(lines.total(0), least));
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

/// A sum is at least 1, or else it is the 0 of a line that is to stay zeros.
void keep_reciprocal(const Band& band) {
  for_all_lines(band, [](BandLines lines) KEIRIN_VECTOR_LAMBDA {
    lines.set(line_factor, splat(1) / at_least(lines.total(0), splat(1)));
  });
}

void scale(const TileShape& tile, Block y) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector factor = line.value(line_factor);
    line.each([&](auto at) KEIRIN_VECTOR_LAMBDA { at.store(at.load(y) * factor, y); });
  });
}

void sum_exponentials(const TileShape& tile, ConstBlock x) {
  for_each_line(tile, [&](auto line) KEIRIN_VECTOR_LAMBDA {
    const Vector top = line.value(line_maximum);
    line.fold(Sum(), [&](auto at) KEIRIN_VECTOR_LAMBDA {
      const Vector power = math::exp_no_overflow(at.load(x) - top);
      return Weighted{power, hn::IfThenElseZero(power < splat(1), splat(1))};
    });
  });
}

/// When one element dominates, its result is about minus the sum of the small terms, most of whose
/// digits are lost once they are added to 1. So what that addition drops is put back.
void keep_logarithm(const Band& band) {
  for_all_lines(band, [](BandLines lines) KEIRIN_VECTOR_LAMBDA {
    const Vector small = lines.total(1);
    const Vector ones = hn::Round(lines.total(0) - small);
    const Vector sum = ones + small;
    lines.set(line_factor, math::log(sum) + (small - (sum - ones)) / sum);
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

void keep_sum(const Band& band) {
  for_all_lines(
      band, [](BandLines lines) KEIRIN_VECTOR_LAMBDA { lines.set(line_factor, lines.total(0)); });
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

constexpr SoftmaxKernels softmax_table = {
    find_maximum,   keep_maximum, exponentiate, keep_reciprocal, scale,   sum_exponentials,
    keep_logarithm, subtract,     sum_gradient, keep_sum,        gradient};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const SoftmaxKernels& softmax_kernels(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, softmax_table);
}

}  // namespace keirin::engines
#endif
