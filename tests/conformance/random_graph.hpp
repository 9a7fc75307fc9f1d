// Random graphs of one operation with its epilogue, aimed at where kernels have their edges.
#pragma once

#include "tests/conformance/random_tensors.hpp"

namespace keirin::test {

/// The narrow axes, such as the batch, have up to `narrow_size` elements.
Graph random_graph(OpKind kind, Dice& dice, int narrow_size = 3);

}  // namespace keirin::test
