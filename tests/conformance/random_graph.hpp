// Random graphs of one operation with its epilogue, aimed at where kernels have their edges.
#pragma once

#include "tests/conformance/random_tensors.hpp"

namespace keirin::test {

/// What the drawing of one operation works with.
struct Drawing {
  Dice& dice;
  Tensors& tensors;
  int narrow_size;

  /// Around the multiples of a vector's lanes, and now and then empty.
  std::int64_t wide() {
    if (dice.one_in(60)) return 0;
    return dice.one_in(3) ? dice.between(1, 6)
                          : dice.pick({4, 8, 16, 16, 24, 32, 48, 64}) + dice.between(-1, 1);
  }
  std::int64_t narrow() { return dice.one_in(80) ? 0 : dice.between(1, narrow_size); }

  /// At most two axes are wide, which keeps the tensor small.
  Dims shape(int rank) {
    Dims dims;
    for (int axis = 0; axis < rank; ++axis) dims.push_back(narrow());
    for (int i = 0; i < 2 && rank > 0; ++i) dims[dice.between(0, rank - 1)] = wide();
    if (rank > 0 && rank < 3 && dice.one_in(8)) dims[rank - 1] = dice.between(250, 1100);
    return dims;
  }
};

/// Adds an operation of this kind on random inputs, and returns its result.
using Draw = Tensor (*)(Drawing&, OpKind);

/// A constant of this type, in any file, says how to draw some kinds of operation.
struct Draws {
  Draws(std::initializer_list<OpKind> kinds, Draw draw);
};

/// The narrow axes, such as the batch, have up to `narrow_size` elements.
Graph random_graph(OpKind kind, Dice& dice, int narrow_size = 3);

}  // namespace keirin::test
