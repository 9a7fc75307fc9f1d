// Takes a problem's inputs through its epilogue into the result, or each into a slice of it.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/simd/epilogue.hpp"

namespace keirin::engines {

/// Whether this input's elements reach the result unchanged.
bool is_copy(const Problem& problem, const Operand& input);

/// The operands of role x follow one another along `axis`. Without an axis there is only one.
Kernel transfer_kernel(const Request& request, int axis = -1);

}  // namespace keirin::engines
