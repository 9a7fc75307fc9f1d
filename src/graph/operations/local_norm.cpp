// Local response normalisation and its gradient.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

void check_window(const Builder& builder, const Tensor& x, const LocalNorm& options) {
  if (x.rank() < 2) builder.fail("{} must have a batch and channels", builder.describe(x));
  if (options.size < 1 || options.size > max_elements) {
    builder.fail("the size must be from 1 to {}, got {}", max_elements, options.size);
  }
}

Outputs local_norm_outputs(Call& call) {
  const Tensor x = call[Role::x];
  check_window(call.builder, x, call.as<LocalNorm>());
  return {{Role::result, widest_float({x.type()}), x.shape()}};
}

Outputs local_norm_gradient_outputs(Call& call) {
  const Tensor x = call[Role::x];
  check_window(call.builder, x, call.as<LocalNormGradient>().forward);
  const Tensor dy = call.with_dims(Role::dy, x.shape());
  return {{Role::result, widest_float({x.type(), dy.type()}), x.shape()}};
}

void differentiate_local_norm(Backward& step) {
  step.give(Role::x,
            [&] { return local_norm_gradient(step[Role::x], step.dy, step.as<LocalNorm>()); });
}

}  // namespace

const Definition local_norm_definition = {.outputs = local_norm_outputs,
                                          .differentiate = differentiate_local_norm};

const Definition local_norm_gradient_definition = {.outputs = local_norm_gradient_outputs};

}  // namespace detail

Tensor local_norm(const Tensor& x, const LocalNorm& options) {
  return detail::Builder("local_norm", x).add_operation(options, {{Role::x, x}});
}

Tensor local_norm_gradient(const Tensor& x, const Tensor& dy, const LocalNorm& options) {
  return detail::Builder("local_norm_gradient", x)
      .add_operation(LocalNormGradient{options}, {{Role::x, x}, {Role::dy, dy}});
}

}  // namespace keirin
