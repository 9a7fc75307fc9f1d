// Gathering slices along an axis.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs gather_outputs(Call& call) {
  const Builder& builder = call.builder;
  const Tensor x = call[Role::x];
  const Tensor indices = call.positions(Role::indices);
  const int axis = call.as<Gather>().axis;
  call.check_axis(x, axis);
  builder.expect_dims("indices", indices, {indices.dims().product()});
  Dims dims = x.dims();
  if (dims[axis] == 0 && indices.dims()[0] != 0) {
    builder.fail("axis {} of {} has nothing to gather", axis, builder.describe(x));
  }
  dims[axis] = indices.dims()[0];
  return {{Role::result, x.type(), dims}};
}

std::optional<ValidValues> valid_indices(const Problem& problem, Role role) {
  if (role != Role::indices) return std::nullopt;
  const double length = problem[Role::x].dims[problem.as<Gather>().axis];
  return ValidValues{-length, length - 1};
}

}  // namespace

const Definition gather_definition = {.outputs = gather_outputs,
                                      .anchor_type = picked_type,
                                      .takes_booleans = true,
                                      .valid_values = valid_indices};

}  // namespace detail

using detail::Builder;

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  Builder builder("gather", x);
  axis = builder.axis_of(x, axis);
  if (x.rank() - 1 + indices.rank() > max_rank) {
    builder.fail("{} and {} would give more than {} axes", builder.describe(x),
                 builder.describe(indices), max_rank);
  }
  Dims dims;
  for (int position = 0; position < x.rank(); ++position) {
    for (const std::int64_t size : position == axis ? indices.dims() : Dims{x.dims()[position]}) {
      dims.push_back(size);
    }
  }
  const Tensor list = builder.reshape(indices, {indices.dims().product()});
  return builder.reshape(builder.add_operation(Gather{axis}, {{Role::x, x}, {Role::indices, list}}),
                         dims);
}

}  // namespace keirin
