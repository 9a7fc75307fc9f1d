// A matmul as a batch of plain matrix products.
#pragma once

#include "engines/cpu/gemm/blocking.hpp"
#include "engines/cpu/gemm/product_epilogue.hpp"

namespace keirin::engines {

/// Batch axes along which w is broadcast count as further rows, so that w is read once.
struct Matrices {
  explicit Matrices(const Problem& matmul);

  bool has_constant_weights() const;
  ProductShape shape_for(const TileKernels& kernels) const;

  /// With x broadcast to the whole batch, and with the scales hoisted that can be.
  Problem problem;
  BatchAxes x_axes;
  BatchAxes w_axes;
  BatchAxes result_axes;
  std::int64_t batches;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
};

}  // namespace keirin::engines
