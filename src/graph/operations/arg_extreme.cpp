// The position of the largest or the smallest element along an axis.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs arg_extreme_outputs(Call& call) {
  const int axis = call.as<ArgExtreme>().axis;
  const Tensor x = call[Role::x];
  call.check_axis(x, axis);
  if (x.shape()[axis] == 0) {
    call.builder.fail("axis {} of {} is empty", axis, call.builder.describe(x));
  }
  return {{Role::result, s64, reduced_dims(call.builder, x, {axis})}};
}

}  // namespace

const Definition arg_extreme_definition = {.outputs = arg_extreme_outputs,
                                           .gives_positions = true,
                                           .anchor_type = position_type,
                                           .takes_booleans = true};

}  // namespace detail

using detail::Builder;

Tensor argmax(const Tensor& x, int axis, bool last) {
  Builder builder("argmax", x);
  return builder.add_operation(ArgExtreme{builder.axis_of(x, axis), true, last}, {{Role::x, x}});
}

Tensor argmin(const Tensor& x, int axis, bool last) {
  Builder builder("argmin", x);
  return builder.add_operation(ArgExtreme{builder.axis_of(x, axis), false, last}, {{Role::x, x}});
}

}  // namespace keirin
