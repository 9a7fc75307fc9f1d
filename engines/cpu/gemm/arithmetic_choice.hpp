// Which arithmetics can multiply a contraction's factors, given their types and the machine.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/gemm/tile.hpp"

namespace keirin::engines {

struct FactorTraits {
  bool packed_whole = false;  ///< Of w. Its narrow forms only pay if it is.
  bool padded = false;        ///< Whether some terms take x from the padding.
};

/// The arithmetics that multiply x and w without rounding either, best first.
std::vector<Arithmetic> arithmetics_for(const Problem& problem, InstructionSet set,
                                        FactorTraits traits);
/// The same for two factors of floats that both change from run to run.
std::vector<Arithmetic> float_arithmetics(Type left, Type right, InstructionSet set);

/// The best, with the one that it may fall back to.
std::vector<Arithmetic> only_first(std::vector<Arithmetic> arithmetics);

/// One config for each of the arithmetics, with that as its knob. That of `corrected_quads` falls
/// back to `s8_pairs`, which must be among them, for weights that need many corrections. A config
/// is made before the weights are seen, so its knob names both.
std::vector<Config> for_each_arithmetic(const std::vector<Arithmetic>& arithmetics,
                                        const std::function<Config(Arithmetic)>& config_with);

}  // namespace keirin::engines
