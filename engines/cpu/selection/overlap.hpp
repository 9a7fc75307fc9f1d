// The test of one box against many.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

/// Where a box begins along its two axes, where it ends along them, and its area.
template <class Real>
using BoundingBox = std::array<Real, 5>;

/// Whether the intersection over union of `box` and one of `count` others exceeds the threshold,
/// which is not negative. The others are the columns of a block, padded to whole vectors.
template <class Real>
using OverlapKernel = bool (*)(const BoundingBox<Real>& box, BlockOf<Real> others,
                               std::int64_t count, Real threshold);

template <class Real>
OverlapKernel<Real> overlap_kernel(InstructionSet set);

}  // namespace keirin::engines
