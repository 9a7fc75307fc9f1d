// Keeping one copy of a table that is both gathered from and multiplied by.
//
// A decoder's embedding is often tied to its last matmul. The gather needs the table as it is, so a
// packing would be a second copy of the model's largest weight. A few rows read it as quickly where
// it lies, and an engine does that if it is not told that the weight is constant.
#pragma once

#include "src/graph/graph_data.hpp"
#include "src/lower/concats.hpp"

namespace keirin::detail {

void read_tied_weights_in_place(Program& program, const GraphData& graph,
                                const FirstEngine& first_engine_for);

}  // namespace keirin::detail
