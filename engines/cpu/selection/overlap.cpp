#include "engines/cpu/selection/overlap.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/selection/overlap.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// A box with a NaN has one as its area, so it overlaps nothing, whatever Min and Max make of it.
template <class Real>
bool overlaps_any(const BoundingBox<Real>& box, BlockOf<Real> others, std::int64_t count,
                  Real threshold) {
  constexpr hn::ScalableTag<Real> tag;
  for (std::int64_t at = 0; at < count; at += hn::MaxLanes(tag)) {
    const auto other = [&](int row)
                           KEIRIN_VECTOR_LAMBDA { return hn::LoadU(tag, others.row(row) + at); };
    const auto shared_along = [&](int axis) KEIRIN_VECTOR_LAMBDA {
      const auto begin = hn::Max(hn::Set(tag, box[axis]), other(axis));
      const auto end = hn::Min(hn::Set(tag, box[axis + 2]), other(axis + 2));
      return hn::Max(end - begin, hn::Zero(tag));
    };
    const auto shared = shared_along(0) * shared_along(1);
    const auto ratio = shared / (hn::Set(tag, box[4]) + other(4) - shared);
    const auto exceeds = hn::And(hn::FirstN(tag, count - at), ratio > hn::Set(tag, threshold));
    if (!hn::AllFalse(tag, exceeds)) return true;
  }
  return false;
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

template <class Real>
OverlapKernel<Real> overlap_kernel(InstructionSet set) {
  return KEIRIN_DISPATCH(set, overlaps_any<Real>);
}

template OverlapKernel<float> overlap_kernel(InstructionSet);
template OverlapKernel<double> overlap_kernel(InstructionSet);

}  // namespace keirin::engines
#endif
