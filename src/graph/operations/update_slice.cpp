// Replacing a slice whose position is known only when the plan runs, as in a decoder's cache.
#include "src/graph/operations/gather.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs update_slice_outputs(Call& call) {
  const Builder& builder = call.builder;
  const Tensor x = call[Role::x];
  const Tensor updates = call[Role::updates];
  const Tensor start = call.positions(Role::start);
  const int axis = call.as<UpdateSlice>().axis;
  call.check_axis(x, axis);
  Shape dims = x.shape();
  if (updates.rank() == x.rank()) dims[axis] = std::min(dims[axis], updates.shape()[axis]);
  if (updates.shape() != dims) {
    builder.fail("updates {} are not a slice of {} along axis {}", builder.describe(updates),
                 builder.describe(x), axis);
  }
  if (updates.type() != x.type()) {
    builder.fail("updates {} are {}, but {} is {}", builder.describe(updates),
                 name_of(updates.type()), builder.describe(x), name_of(x.type()));
  }
  if (start.shape() != Shape{1}) builder.expect_dims("start", start, {axis == 0 ? 1 : dims[0]});
  return {{Role::result, x.type(), x.shape()}};
}

void differentiate_update_slice(Backward& step) {
  Builder& builder = step.builder;
  const int axis = step.as<UpdateSlice>().axis;
  const Tensor start = step[Role::start];
  const Shape dims = step[Role::updates].shape();
  step.give(Role::x, [&] {
    return update_slice(step.dy, builder.add_scalar(step.dy.type(), 0, dims), start, axis);
  });
  step.give(Role::updates, [&] {
    Shape column = Shape::filled(dims.size(), 1);
    column[0] = start.shape()[0];
    const Tensor positions = reshape(start, column) + positions_along(builder, dims, axis);
    return gather_elements(step.dy, broadcast(positions, dims), axis);
  });
}

std::optional<ValidValues> valid_start(const Problem& problem, Role role) {
  if (role != Role::start) return std::nullopt;
  const int axis = problem.as<UpdateSlice>().axis;
  const double last = problem[Role::x].dims[axis] - problem[Role::updates].dims[axis];
  return ValidValues{0, last};
}

}  // namespace

const Definition update_slice_definition = {.outputs = update_slice_outputs,
                                            .differentiate = differentiate_update_slice,
                                            .anchor_type = picked_type,
                                            .takes_booleans = true,
                                            .valid_values = valid_start};

}  // namespace detail

Tensor update_slice(const Tensor& x, const Tensor& updates, const Tensor& start, int axis) {
  detail::Builder builder("update_slice", x);
  return builder.add_operation(UpdateSlice{builder.axis_of(x, axis)},
                               {{Role::x, x},
                                {Role::updates, builder.converted(updates, x.type())},
                                {Role::start, builder.with_rank(start, 1)}});
}

}  // namespace keirin
