// What becomes of a contraction's scales and zero points.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::engines {

/// For `hoist_scale`: an axis that the contraction sums over.
inline constexpr std::int64_t summed = -1;

/// A scale that is the same for all terms of a sum can be applied after it. If the one in `role`
/// is, this makes it an extra operand, and the first step of the epilogue. `result_axes` tells
/// which axis of the result each of the scale's axes becomes.
void hoist_scale(Problem& problem, Role role, const Dims& result_axes);

/// The steps that `hoist_scale` may add must fit in the epilogue.
Need room_for_scales();

/// The roles of w and of whichever of its scale and zero point the problem has.
std::vector<Role> weight_roles(const Problem& problem);

}  // namespace keirin::engines
