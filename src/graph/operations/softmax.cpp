// Softmax and its gradient.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs softmax_outputs(Call& call) {
  const Tensor x = call[Role::x];
  call.check_axis(x, call.as<Softmax>().axis);
  return {{Role::result, widest_float({x.type()}), x.shape()}};
}

Outputs softmax_gradient_outputs(Call& call) {
  const Tensor y = call[Role::y];
  const Tensor dy = call.with_dims(Role::dy, y.shape());
  call.check_axis(y, call.as<SoftmaxGradient>().forward.axis);
  return {{Role::result, widest_float({y.type(), dy.type()}), y.shape()}};
}

void differentiate_softmax(Backward& step) {
  step.give(Role::x, [&] { return softmax_gradient(step.y, step.dy, step.as<Softmax>()); });
}

}  // namespace

const Definition softmax_definition = {.outputs = softmax_outputs,
                                       .differentiate = differentiate_softmax};

const Definition softmax_gradient_definition = {.outputs = softmax_gradient_outputs};

}  // namespace detail

using detail::Builder;

Tensor softmax(const Tensor& x, const Softmax& options) {
  Builder builder("softmax", x);
  const Softmax operation{builder.axis_of(x, options.axis), options.form};
  return builder.add_operation(operation, {{Role::x, x}});
}

Tensor softmax_gradient(const Tensor& y, const Tensor& dy, const Softmax& options) {
  Builder builder("softmax_gradient", y);
  const SoftmaxGradient operation{{builder.axis_of(y, options.axis), options.form}};
  return builder.add_operation(operation, {{Role::y, y}, {Role::dy, dy}});
}

}  // namespace keirin
