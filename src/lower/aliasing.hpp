// Making it safe for an output to share the memory of an input.
#pragma once

#include "src/lower/program.hpp"

namespace keirin::detail {

/// For each output with an alias: marks the operands that its step overwrites element for element,
/// or, if the input is needed in any other way, has the output written by a copy at the very end.
void resolve_aliases(Program& program);

}  // namespace keirin::detail
