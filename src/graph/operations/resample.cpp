// Resampling with half-pixel centres, and its gradient.
#include "src/graph/definition.hpp"
#include "src/graph/interpolation.hpp"
#include "src/graph/window.hpp"

namespace keirin {
namespace detail {
namespace {

void check_resampling(const Builder& builder, ResampleMode mode, const Shape& from,
                      const Shape& to) {
  if (mode == ResampleMode::cubic) builder.fail("the mode cubic is for interpolate");
  check_fillable(builder, from, to);
}

Outputs resample_outputs(Call& call) {
  const auto& resample = call.as<Resample>();
  const Tensor x = call[Role::x];
  const Shape size = call.sizes(resample.size);
  check_size(call.builder, x, size);
  check_resampling(call.builder, resample.mode, x.shape().from(2), size);
  return {{Role::result, widest_float({x.type()}), resized(x, size)}};
}

Outputs resample_gradient_outputs(Call& call) {
  const auto& gradient = call.as<ResampleGradient>();
  const Tensor dy = call[Role::dy];
  const Shape size = call.sizes(gradient.input_size);
  check_size(call.builder, dy, size);
  check_resampling(call.builder, gradient.mode, size, dy.shape().from(2));
  return {{Role::result, widest_float({dy.type()}), resized(dy, size)}};
}

void differentiate_resample(Backward& step) {
  const auto& forward = step.as<Resample>();
  step.give(Role::x, [&] {
    return resample_gradient(step.dy, step[Role::x].shape().from(2), forward.mode);
  });
}

void differentiate_resample_gradient(Backward& step) {
  const auto& gradient = step.as<ResampleGradient>();
  step.give(Role::dy,
            [&] { return resample(step.dy, step[Role::dy].shape().from(2), gradient.mode); });
}

}  // namespace

const Definition resample_definition = {.outputs = resample_outputs,
                                        .resize = resize_space<Resample, &Resample::size>,
                                        .differentiate = differentiate_resample,
                                        .images = {Role::x, Role::result, Role::extra}};

const Definition resample_gradient_definition = {
    .outputs = resample_gradient_outputs,
    .resize = resize_space<ResampleGradient, &ResampleGradient::input_size>,
    .differentiate = differentiate_resample_gradient,
    .images = {Role::dy, Role::result, Role::extra}};

}  // namespace detail

using detail::Builder;

Tensor resample(const Tensor& x, const Shape& size, ResampleMode mode) {
  Builder builder("resample", x);
  if (mode != ResampleMode::cubic)
    return builder.add_operation(Resample{mode, hints_of(size)}, {{Role::x, x}}, size);
  check_size(builder, x, size);
  return builder.add_operation(interpolation(builder, x.shape().from(2), size, {.mode = mode}),
                               {{Role::x, x}}, size);
}

Tensor resample_gradient(const Tensor& dy, const Shape& size, ResampleMode mode) {
  Builder builder("resample_gradient", dy);
  if (mode != ResampleMode::cubic) {
    return builder.add_operation(ResampleGradient{mode, hints_of(size)}, {{Role::dy, dy}}, size);
  }
  check_size(builder, dy, size);
  const Interpolate forward = interpolation(builder, size, dy.shape().from(2), {.mode = mode});
  return builder.add_operation(InterpolateGradient{forward, fix(size)}, {{Role::dy, dy}});
}

}  // namespace keirin
