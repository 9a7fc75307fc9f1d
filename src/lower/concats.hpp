// Having the parts of a concat computed where its result wants them.
#pragma once

#include <functional>
#include <keirin/engine.hpp>

#include "src/lower/program.hpp"

namespace keirin::detail {

/// The engine that would be tried first for a problem, or null if there is none.
using FirstEngine = std::function<const Engine*(Problem)>;

/// Moves buffers into one another, and leaves of each concat only what must still be copied. No
/// step gets strides that would cost it its first engine.
void write_concats_in_place(Program& program, const FirstEngine& first_engine_for);

}  // namespace keirin::detail
