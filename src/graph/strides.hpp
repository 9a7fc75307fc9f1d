// The arithmetic of strides.
#pragma once

#include <keirin/operation.hpp>

#include "src/core/symbols.hpp"

namespace keirin::detail {

/// A `TensorSpec` whose sizes may be symbolic.
struct SizedSpec {
  Type type = f32;
  Shape dims = {};
  Shape strides = {};
  int alignment = 0;

  int rank() const { return dims.size(); }
  bool is_empty() const { return dims.contains(0); }
  bool is_fixed() const { return detail::is_fixed(dims) && detail::is_fixed(strides); }
  Size bytes() const;
  /// Whether it has these strides wherever they matter. As with `matches`, "no" is not guarded.
  bool has_strides(const Shape& wanted) const;
  /// By default at the hints, which serves for a choice that is right at any size.
  TensorSpec at(const SizeValues& values = {}) const {
    return {type, values(dims), values(strides), alignment};
  }
};

Shape strides_for(const Layout& layout, const Shape& dims);
/// Nothing if strides cannot express it.
std::optional<SizedSpec> reshaped(const SizedSpec& spec, const Shape& dims);
/// The dimensions of a scale after its tensor is reshaped, if each new axis is still made of
/// groups that share a value.
std::optional<Shape> reshaped_scale(const Shape& scale, const Shape& from, const Shape& to);
/// Whether some value of such a scale covers several elements of an axis, but not all.
bool has_groups(const Shape& scale, const Shape& whole);
Dims inverse_of(const Dims& axes);

/// Entry i of the result is entry `axes[i]`.
template <class Entry>
PerAxis<Entry> permuted(const PerAxis<Entry>& values, const Dims& axes) {
  PerAxis<Entry> result = axes;
  for (int axis = 0; axis < axes.size(); ++axis) result[axis] = values[axes[axis]];
  return result;
}

template <class Spec>
concept AnySpec = std::same_as<Spec, TensorSpec> || std::same_as<Spec, SizedSpec>;

template <AnySpec Spec>
Spec transposed(Spec spec, const Dims& axes) {
  spec.dims = permuted(spec.dims, axes);
  spec.strides = permuted(spec.strides, axes);
  return spec;
}

/// With stride 0 along the axes that grow.
template <AnySpec Spec>
Spec broadcast_to(Spec spec, const decltype(Spec::dims)& dims) {
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (spec.dims[axis] != dims[axis]) spec.strides[axis] = 0;
  }
  spec.dims = dims;
  return spec;
}

/// The opposite: with one element along each axis of stride 0.
template <AnySpec Spec>
Spec without_repeats(Spec spec) {
  for (int axis = 0; axis < spec.rank(); ++axis) {
    if (spec.strides[axis] == 0 && spec.dims[axis] > 1) spec.dims[axis] = 1;
  }
  return spec;
}

bool has_repeats(const TensorSpec& spec);
/// Whether each stride steps over all that the smaller ones reach, so that no element repeats.
bool strides_nest(const TensorSpec& spec);
/// The dense layout whose axes lie in the same order as these.
Layout layout_like(const TensorSpec& spec);
/// The layout that every engine of this kind of operation can be expected to take.
Layout canonical_layout(OpKind kind, Role role);
/// Gives axes of one element, whose strides mean nothing, the strides that one would expect, so
/// that equal problems compare equal.
void normalize_strides(TensorSpec& spec, const Layout& canonical);

}  // namespace keirin::detail
