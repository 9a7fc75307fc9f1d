// How indices address x, which a gather and the scatter that undoes it share.
#pragma once

#include "src/graph/definition.hpp"

namespace keirin::detail {

struct Lookup {
  Indexing indexing;
  int axis;  ///< With `coordinates`, the number of batch axes.

  /// Of what the indices pick from x. It refuses indices that do not fit x.
  Shape gathered_dims(const Builder& builder, const Tensor& x, const Tensor& indices) const;
  /// The same for a shape rule, where the indices must have the shape of `listed`.
  Shape gathered_dims(Call& call) const;
  /// Indices that fit x, in the shape that a Problem has: one axis lists the slices.
  Tensor listed(Builder& builder, const Tensor& indices) const;
  std::optional<ValidValues> valid_indices(const Problem& problem) const;

  // These two add the operation, and take listed indices.
  Tensor gather(Builder& builder, const Tensor& x, const Tensor& indices) const;
  Tensor scatter(Builder& builder, const Tensor& x, const Tensor& indices, const Tensor& updates,
                 ScatterMode mode) const;
};

/// For the `axis` that a caller gave, which may count from the end unless it counts batch axes.
Lookup lookup_for(const Builder& builder, const Tensor& x, Indexing indexing, int axis);

/// 0, 1, 2 and so on along one axis of these dimensions, as s64. The other axes have one element.
Tensor positions_along(Builder& builder, const Shape& dims, int axis);

}  // namespace keirin::detail
