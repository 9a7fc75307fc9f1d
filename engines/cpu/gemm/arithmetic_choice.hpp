// Which arithmetics can multiply a contraction's factors, given their types and the machine.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/gemm/tile.hpp"

namespace keirin::engines {

/// The arithmetics that give the exact products of x and w, best first. The narrow forms of w
/// only pay if it is packed whole.
std::vector<Arithmetic> arithmetics_for(const Problem& problem, InstructionSet set,
                                        bool packed_whole);

/// One config for each of the arithmetics, with that as its knob. That of `corrected_quads` falls
/// back to `s16_pairs` for weights that need many corrections.
std::vector<Config> for_each_arithmetic(const std::vector<Arithmetic>& arithmetics,
                                        const std::function<Config(Arithmetic)>& config_with);

}  // namespace keirin::engines
