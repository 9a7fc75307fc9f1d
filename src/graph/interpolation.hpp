// From the options of `interpolate` to the exact fractions that `Interpolate` holds.
#pragma once

#include "src/graph/builder.hpp"

namespace keirin::detail {

/// The interpolation from one size to another, which have the same number of axes. It checks the
/// options. The fractions are in lowest terms, so options that mean the same give equal lists.
/// Symbolic sizes are guarded to give the same fractions.
Interpolate interpolation(const Builder& builder, const Shape& from, const Shape& to,
                          const InterpolateOptions& options);

/// Refuses to make something of an empty image.
void check_fillable(const Builder& builder, const Shape& from, const Shape& to);

}  // namespace keirin::detail
