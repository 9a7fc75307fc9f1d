// Having the parts of a concat computed where its result wants them.
#pragma once

#include "src/plan/program.hpp"
#include "src/select/ranking.hpp"

namespace keirin::detail {

/// Moves buffers into one another, and leaves of each concat only what must still be copied. No
/// step gets strides that would cost it the engine that `selection` ranks first.
void write_concats_in_place(Program& program, const Selection& selection);

}  // namespace keirin::detail
