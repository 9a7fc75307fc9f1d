// What a Model needs of stages, beyond their public face.
#pragma once

#include "src/model/pairs.hpp"

namespace keirin::detail {

/// Throws unless an input at this position could be read.
void check_array(const Array& array, std::size_t position);

/// A stage with the same ports and options, whose tracer is `around(trace, the other's tracer)`.
/// It gives the outputs of these pairs to a state.
Stage with_tracer_around(const Stage& stage, std::vector<Pair> pairs,
                         std::function<std::vector<Tensor>(Trace&, const Tracer&)> around);

}  // namespace keirin::detail
