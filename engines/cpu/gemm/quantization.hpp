// What becomes of a contraction's types and scales: which arithmetic multiplies its factors.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/gemm/tile.hpp"

namespace keirin::engines {

/// For `hoist_scale`: an axis that the contraction sums over.
inline constexpr std::int64_t summed = -1;

/// A scale that is the same for all terms of a sum can be applied after it. If the one in `role`
/// is, this makes it an extra operand, and the first step of the epilogue. `result_axes` tells
/// which axis of the result each of the scale's axes becomes.
void hoist_scale(Problem& problem, Role role, const Dims& result_axes);

/// Those steps must fit in the epilogue.
Need room_for_scales();

/// The roles of w and of whichever of its scale and zero point the problem has.
std::vector<Role> weight_roles(const Problem& problem);

/// The arithmetics that give the exact products of x and w, best first. The narrow forms of w
/// only pay if it is packed whole.
std::vector<Arithmetic> arithmetics_for(const Problem& problem, InstructionSet set,
                                        bool packed_whole);

/// A zero point is data, so only a run can tell whether every 8-bit value less it fits in s16.
/// Throws if one does not, among those that have a buffer.
void check_zero_points(const Arguments& arguments);

/// One config for each of the arithmetics, with that as its knob. That of `corrected_quads` falls
/// back to `s16_pairs` for weights that need many corrections.
std::vector<Config> for_each_arithmetic(const std::vector<Arithmetic>& arithmetics,
                                        const std::function<Config(Arithmetic)>& config_with);

}  // namespace keirin::engines
