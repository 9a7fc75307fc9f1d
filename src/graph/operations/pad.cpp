// Padding. Cropping is a view. A constant is joined on by a concat for each axis, so that x can be
// computed in its place in the result. The other modes are the operation `Pad`.
#include "src/graph/operations/gather.hpp"

namespace keirin {
namespace detail {
namespace {

void check_entries(const Builder& builder, const Tensor& x, const Shape& before,
                   const Shape& after) {
  if (before.size() != x.rank() || after.size() != x.rank()) {
    builder.fail("needs an entry for each axis of {}, got {} before and {} after",
                 builder.describe(x), to_string(before), to_string(after));
  }
}

Outputs pad_outputs(Call& call) {
  const Builder& builder = call.builder;
  const auto& pad = call.as<Pad>();
  const Tensor x = call[Role::x];
  if (pad.mode == PadMode::constant) builder.fail("needs the mode edge, reflect or wrap");
  check_entries(builder, x, pad.before, pad.after);
  Shape dims = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const std::int64_t margin : {pad.before[axis], pad.after[axis]}) {
      if (margin < 0 || margin > max_elements) {
        builder.fail("a margin has 0 to 2^56 elements, got {}", margin);
      }
      if (margin > 0 && dims[axis] == 0) {
        builder.fail("axis {} of {} has nothing to repeat", axis, builder.describe(x));
      }
      dims[axis] += margin;
    }
  }
  return {{Role::result, x.type(), dims}};
}

/// Adds the margins of one axis to the elements at its ends, of which there are two or more.
Tensor folded_into_edges(const Tensor& dy, int axis, Size before, Size length) {
  const Reduce sum{ReduceMode::sum, {axis}};
  const Size last = before + length - 1;
  return concat({reduce(slice(dy, axis, 0, before + 1), sum), slice(dy, axis, before + 1, last),
                 reduce(slice(dy, axis, last, dy.shape()[axis]), sum)},
                axis);
}

/// Adds each element of the margins of one axis to the element that it repeats.
Tensor folded(Builder& builder, const Tensor& dy, const Pad& pad, int axis, Size length) {
  if (length == 1) return reduce(dy, {ReduceMode::sum, {axis}});
  if (pad.mode == PadMode::edge) return folded_into_edges(dy, axis, pad.before[axis], length);
  const Tensor positions = positions_along(builder, {length}, 0);
  const Tensor sources = keirin::pad(positions, {{pad.before[axis]}, {pad.after[axis]}, pad.mode});
  Shape dims = dy.shape();
  dims[axis] = length;
  return scatter(builder.add_scalar(dy.type(), 0, dims), sources, dy,
                 {Indexing::slices, axis, ScatterMode::sum});
}

void differentiate_pad(Backward& step) {
  step.give(Role::x, [&] {
    const Shape dims = step[Role::x].shape();
    Tensor gradient = step.dy;
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (gradient.shape()[axis] == dims[axis]) continue;
      gradient = folded(step.builder, gradient, step.as<Pad>(), axis, dims[axis]);
    }
    return gradient;
  });
}

/// A block of one value, with `count` positions along the axis and x's size along the others.
Tensor margin(Builder& builder, const Tensor& x, int axis, Size count, Number value) {
  Shape dims = x.shape();
  dims[axis] = count;
  return builder.add_scalar(x.type(), value, dims);
}

Tensor between_margins(Builder& builder, const Tensor& x, int axis, Size before, Size after,
                       Number value) {
  std::vector<Input> parts;
  if (before > 0) parts.push_back({Role::x, margin(builder, x, axis, before, value)});
  parts.push_back({Role::x, x});
  if (after > 0) parts.push_back({Role::x, margin(builder, x, axis, after, value)});
  return parts.size() == 1 ? x : builder.add_operation(Concat{axis}, parts);
}

Tensor cropped(const Builder& builder, const Tensor& x, int axis, Size before, Size after) {
  const Size length = x.shape()[axis];
  if (before >= 0 && after >= 0) return x;
  before = std::min<Size>(before, 0);
  after = std::min<Size>(after, 0);
  if (before < -length || after < -length - before) {
    builder.fail("crops more than axis {} of {} has", axis, builder.describe(x));
  }
  return slice(x, axis, -before, length + after);
}

}  // namespace

const Definition pad_definition = {.outputs = pad_outputs,
                                   .differentiate = differentiate_pad,
                                   .anchor_type = picked_type,
                                   .takes_booleans = true};

}  // namespace detail

Tensor pad(const Tensor& x, const PadOptions& options) {
  detail::Builder builder("pad", x);
  Shape before = options.before;
  Shape after = options.after.empty() ? before : options.after;
  detail::check_entries(builder, x, before, after);
  Tensor result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    result = detail::cropped(builder, result, axis, before[axis], after[axis]);
    before[axis] = std::max<Size>(before[axis], 0);
    after[axis] = std::max<Size>(after[axis], 0);
  }
  if (const Shape none = Shape::filled(x.rank(), 0); before == none && after == none) return result;
  if (options.mode != PadMode::constant) {
    return builder.add_operation(Pad{fix(before), fix(after), options.mode}, {{Role::x, result}});
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    result =
        detail::between_margins(builder, result, axis, before[axis], after[axis], options.value);
  }
  return result;
}

}  // namespace keirin
