// What a Model needs of stages, beyond their public face.
#pragma once

#include <keirin/stage.hpp>

namespace keirin::detail {

/// Throws unless an input at this position could be read.
void check_array(const Array& array, std::size_t position);

/// A stage with the same ports and options, whose tracer is `around(trace, the other's tracer)`.
Stage with_tracer_around(const Stage& stage,
                         std::function<std::vector<Tensor>(Trace&, const Tracer&)> around);

}  // namespace keirin::detail
