#include "engines/cpu/simd/survey.hpp"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/survey.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// As integers, magnitudes keep their order, and a NaN's is beyond infinity's.
float largest_magnitude(ConstBlock values, std::int64_t rows, std::int64_t columns) {
  if (values.pitch == columns) columns *= std::exchange(rows, 1);
  IntVector largest = hn::Zero(ints);
  for (std::int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](std::int64_t column, auto part) KEIRIN_VECTOR_LAMBDA {
      largest = hn::Max(largest, hn::BitCast(ints, hn::Abs(part.load(values.row(row) + column))));
    });
  }
  return std::bit_cast<float>(hn::ReduceMax(ints, largest));
}

void raise_to_magnitudes(const float* values, std::int64_t count, float* largest) {
  for (std::int64_t at = 0; at < count; at += lanes) {
    const Vector magnitudes = hn::Abs(Whole{}.load(values + at));
    Whole{}.store(hn::Max(Whole{}.load(largest + at), magnitudes), largest + at);
  }
}

void mark_columns(ConstBlock values, std::int64_t rows, std::int64_t columns,
                  std::int32_t* fractional, std::int32_t* largest) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](std::int64_t column, auto part) KEIRIN_VECTOR_LAMBDA {
      const Vector x = part.load(values.row(row) + column);
      const IntVector has_fraction = hn::VecFromMask(ints, hn::RebindMask(ints, hn::Floor(x) < x));
      hn::StoreU(hn::LoadU(ints, fractional + column) | has_fraction, ints, fractional + column);
      hn::StoreU(hn::Max(hn::LoadU(ints, largest + column), hn::BitCast(ints, hn::Abs(x))), ints,
                 largest + column);
    });
  }
}

constexpr SurveyKernels survey_table = {largest_magnitude, raise_to_magnitudes, mark_columns};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const SurveyKernels& survey_kernels(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, survey_table);
}

}  // namespace keirin::engines
#endif
