// Random graphs of one operation with its epilogue, aimed at where kernels have their edges.
#pragma once

#include "tests/conformance/random_tensors.hpp"

namespace keirin::test {

Graph random_graph(OpKind kind, Dice& dice);

}  // namespace keirin::test
