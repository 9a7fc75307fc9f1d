// The vector code that takes rows of updates into a scatter's result.
#pragma once

#include <keirin/formula.hpp>

#include "engines/cpu/simd/target.hpp"

namespace keirin::engines {

/// The offsets of a row in the result and in the updates.
struct RowMove {
  std::int64_t to;
  std::int64_t from;
};

using RowKernel = void (*)(void* result, const void* updates, std::span<const RowMove> moves,
                           std::int64_t columns);

/// Combines the rows in their order, by `add`, `mul`, `min` or `max`. The type is f32, f64 or an
/// integer of whole bytes.
RowKernel row_kernel(Function function, Type type, InstructionSet set);

}  // namespace keirin::engines
