#include "src/graph/strides.hpp"

#include <vector>

#include "src/graph/definition.hpp"

namespace keirin::detail {

Size SizedSpec::bytes() const {
  if (is_fixed()) return at().bytes();
  if (is_empty()) return 0;
  Size last = 0;
  for (int axis = 0; axis < rank(); ++axis) last += (dims[axis] - 1) * strides[axis];
  return ((last + 1) * bits_of(type) + 7) / 8;
}

bool SizedSpec::has_strides(const Shape& wanted) const {
  Shape own = strides;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dims[axis] <= 1) own[axis] = wanted[axis];
  }
  return matches(own, wanted);
}

Shape strides_for(const Layout& layout, const Shape& dims) {
  if (is_fixed(dims) || layout.kind == Layout::Kind::strided) {
    return layout.strides_for(hints_of(dims));
  }
  const Dims twos = Dims::filled(dims.size(), 2);
  const Dims order = TensorSpec{f32, twos, layout.strides_for(twos)}.axis_order();
  Shape strides = dims;
  Size stride = 1;
  for (int position = dims.size() - 1; position >= 0; --position) {
    strides[order[position]] = stride;
    stride *= std::max<Size>(dims[order[position]], 1);
  }
  return strides;
}

std::optional<SizedSpec> reshaped(const SizedSpec& spec, const Shape& dims) {
  SizedSpec result{spec.type, dims, strides_for(row_major, dims), spec.alignment};
  if (spec.is_empty() || spec.has_strides(strides_for(row_major, spec.dims))) return result;
  // From the innermost axis out, each new axis is cut from a run of evenly spaced elements. The
  // hints say where a run ends, and a guard holds it to that.
  Size run = 1;
  Size cut = 1;
  Size stride = 1;
  int source = spec.rank();
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    const Size needed = cut * dims[axis];
    while (run.hint() < needed.hint()) {
      if (spec.dims[--source] == 1) continue;
      if (run.hint() == 1) stride = spec.strides[source];
      if (!matches(spec.strides[source], stride * run)) return std::nullopt;
      run *= spec.dims[source];
    }
    result.strides[axis] = stride * cut;
    cut = needed;
    if (matches(cut, run)) {
      stride *= run;
      run = cut = 1;
    }
  }
  return result;
}

std::optional<Shape> reshaped_scale(const Shape& scale, const Shape& from, const Shape& to) {
  if (matches(scale, from)) return to;
  if (matches(scale.product(), 1)) return Shape::filled(to.size(), 1);
  // With the tensor's axes cut into (group, element), the scale is a view with stride 0 within
  // groups. Going inwards, runs of positions alternate between changing the scale and keeping it.
  struct Run {
    Size length;
    bool changes;
  };
  std::vector<Run> runs;
  for (int axis = from.size() - 1; axis >= 0; --axis) {
    for (const Run run : {Run{from[axis] / scale[axis], false}, Run{scale[axis], true}}) {
      if (run.length == 1) continue;
      if (runs.empty() || runs.back().changes != run.changes) runs.push_back({1, run.changes});
      runs.back().length *= run.length;
    }
  }
  Shape result = Shape::filled(to.size(), 1);
  for (int axis = 0; axis < to.size(); ++axis) {
    Size left = to[axis];
    for (const bool changes : {true, false}) {
      if (left == 1 || runs.back().changes != changes) continue;
      const Size taken = std::min(left, runs.back().length);
      if (left % taken != 0 || runs.back().length % taken != 0) return std::nullopt;
      if (changes) result[axis] = taken;
      left /= taken;
      runs.back().length /= taken;
      if (runs.back().length == 1) runs.pop_back();
    }
    if (left != 1) return std::nullopt;
  }
  return result;
}

bool has_groups(const Shape& scale, const Shape& whole) {
  return !std::ranges::equal(scale, whole,
                             [](Size own, Size all) { return own == 1 || own == all; });
}

Dims inverse_of(const Dims& axes) {
  Dims inverse = axes;
  for (int axis = 0; axis < axes.size(); ++axis) inverse[axes[axis]] = axis;
  return inverse;
}

bool has_repeats(const TensorSpec& spec) { return without_repeats(spec).dims != spec.dims; }

bool strides_nest(const TensorSpec& spec) {
  Dims axes = spec.axis_order();
  std::ranges::reverse(axes);
  std::int64_t reach = 1;
  for (const std::int64_t axis : axes) {
    if (spec.dims[axis] == 1) continue;
    if (spec.strides[axis] < reach) return false;
    reach += (spec.dims[axis] - 1) * spec.strides[axis];
  }
  return true;
}

Layout layout_like(const TensorSpec& spec) {
  return has_repeats(spec) ? row_major : ordered(spec.axis_order());
}

Layout canonical_layout(OpKind kind, Role role) {
  return definition_of(kind).images.contains(role) ? channels_last : row_major;
}

void normalize_strides(TensorSpec& spec, const Layout& canonical) {
  if (spec.elements() == 0) spec.strides = canonical.strides_for(spec.dims);
  if (!spec.dims.contains(1)) return;
  std::int64_t extent = 0;
  if (!has_repeats(spec)) {
    for (const Layout* layout : {&canonical, &row_major, &channels_last}) {
      if (layout == &channels_last && spec.rank() < 3) continue;
      if (!spec.has_layout(*layout)) continue;
      spec.strides = layout->strides_for(spec.dims);
      return;
    }
    for (int axis = 0; axis < spec.rank(); ++axis) {
      if (spec.dims[axis] > 1) extent = std::max(extent, spec.dims[axis] * spec.strides[axis]);
    }
  }
  // They become outermost, or are taken as broadcast if other axes are.
  for (int axis = 0; axis < spec.rank(); ++axis) {
    if (spec.dims[axis] == 1) spec.strides[axis] = extent;
  }
}

}  // namespace keirin::detail
