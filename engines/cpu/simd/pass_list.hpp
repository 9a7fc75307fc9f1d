// Compiles a problem's epilogue into the passes that `Epilogue` runs.
#pragma once

#include "engines/cpu/simd/typed_pass.hpp"

namespace keirin::engines {

/// What the block holds that a kernel hands to its epilogue.
struct Anchor {
  Lanes lanes = Lanes::f32;
  Type type = f32;  ///< Of the values. It decides whether a conversion wraps or saturates.
};

/// Where a pass finds an argument.
struct PassInput {
  Value::Source source = Value::Source::anchor;
  int index = 0;  ///< Into `PassList::extras`, or the buffer that holds an earlier pass's values.
  int width = 1;  ///< Of its lanes, in floats.
};

struct Pass {
  PassKernel kernel = nullptr;
  Formula formula = {};
  int arity = 0;
  std::array<PassInput, max_pass_inputs> inputs = {};
  int buffer = 0;  ///< For its values.
  int width = 1;
};

struct PassList {
  /// An operand, with the lanes that it is loaded into.
  struct Extra {
    int slot;
    Lanes lanes;
    bool operator==(const Extra&) const = default;
  };

  std::vector<Pass> passes = {};
  std::vector<Extra> extras = {};
  Lanes stored = Lanes::f32;  ///< Those of the last pass, or of the anchor if there is none.
  int buffers = 1;
  int anchor_width = 1;
  int width = 1;  ///< Of the widest lanes that are loaded or computed.
};

PassList compile_epilogue(const Problem& problem, Anchor anchor, InstructionSet set);

}  // namespace keirin::engines
