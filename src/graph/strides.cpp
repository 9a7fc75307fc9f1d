#include "src/graph/strides.hpp"

#include <vector>

#include "src/graph/definition.hpp"

namespace keirin::detail {

std::optional<TensorSpec> reshaped(const TensorSpec& spec, const Dims& dims) {
  TensorSpec result{spec.type, dims, row_major.strides_for(dims), spec.alignment};
  if (spec.elements() == 0) return result;
  // From the innermost axis out, each new axis is cut from a run of evenly spaced elements.
  std::int64_t run = 1;
  std::int64_t stride = 1;
  int source = spec.rank();
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    while (run % dims[axis] != 0) {
      if (spec.dims[--source] == 1) continue;
      if (run == 1) stride = spec.strides[source];
      if (spec.strides[source] != stride * run) return std::nullopt;
      run *= spec.dims[source];
    }
    result.strides[axis] = stride;
    stride *= dims[axis];
    run /= dims[axis];
  }
  return result;
}

std::optional<Dims> reshaped_scale(const Dims& scale, const Dims& from, const Dims& to) {
  // With the tensor's axes cut into (group, element), the scale is a view with stride 0 within
  // groups. Going inwards, runs of positions alternate between changing the scale and keeping it.
  struct Run {
    std::int64_t length;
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
  Dims result = Dims::filled(to.size(), 1);
  for (int axis = 0; axis < to.size(); ++axis) {
    std::int64_t left = to[axis];
    for (const bool changes : {true, false}) {
      if (left == 1 || runs.back().changes != changes) continue;
      const std::int64_t taken = std::min(left, runs.back().length);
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

bool has_groups(const Dims& scale, const Dims& whole) {
  return !std::ranges::equal(
      scale, whole, [](std::int64_t own, std::int64_t all) { return own == 1 || own == all; });
}

Dims permuted(const Dims& values, const Dims& axes) {
  Dims result = axes;
  for (std::int64_t& entry : result) entry = values[entry];
  return result;
}

TensorSpec transposed(TensorSpec spec, const Dims& axes) {
  spec.dims = permuted(spec.dims, axes);
  spec.strides = permuted(spec.strides, axes);
  return spec;
}

Dims inverse_of(const Dims& axes) {
  Dims inverse = axes;
  for (int axis = 0; axis < axes.size(); ++axis) inverse[axes[axis]] = axis;
  return inverse;
}

TensorSpec broadcast_to(TensorSpec spec, const Dims& dims) {
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (spec.dims[axis] != dims[axis]) spec.strides[axis] = 0;
  }
  spec.dims = dims;
  return spec;
}

TensorSpec without_repeats(TensorSpec spec) {
  for (int axis = 0; axis < spec.rank(); ++axis) {
    if (spec.strides[axis] == 0 && spec.dims[axis] > 1) spec.dims[axis] = 1;
  }
  return spec;
}

bool has_repeats(const TensorSpec& spec) { return without_repeats(spec).dims != spec.dims; }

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
