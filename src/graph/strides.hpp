// The arithmetic of strides.
#pragma once

#include <keirin/operation.hpp>

namespace keirin::detail {

/// Nothing if strides cannot express it.
std::optional<TensorSpec> reshaped(const TensorSpec& spec, const Dims& dims);
/// The dimensions of a scale after its tensor is reshaped, if each new axis is still made of
/// groups that share a value.
std::optional<Dims> reshaped_scale(const Dims& scale, const Dims& from, const Dims& to);
/// Whether some value of such a scale covers several elements of an axis, but not all.
bool has_groups(const Dims& scale, const Dims& whole);
/// Entry i of the result is entry `axes[i]`.
Dims permuted(const Dims& values, const Dims& axes);
TensorSpec transposed(TensorSpec spec, const Dims& axes);
Dims inverse_of(const Dims& axes);
/// With stride 0 along the axes that grow.
TensorSpec broadcast_to(TensorSpec spec, const Dims& dims);
/// The opposite: with one element along each axis of stride 0.
TensorSpec without_repeats(TensorSpec spec);
bool has_repeats(const TensorSpec& spec);

/// The dense layout whose axes lie in the same order as these.
Layout layout_like(const TensorSpec& spec);
/// The layout that every engine of this kind of operation can be expected to take.
Layout canonical_layout(OpKind kind, Role role);
/// Gives axes of one element, whose strides mean nothing, the strides that one would expect, so
/// that equal problems compare equal.
void normalize_strides(TensorSpec& spec, const Layout& canonical);

}  // namespace keirin::detail
