// Resampling with any placement of the outputs, and its gradient.
#include <cmath>

#include "src/graph/definition.hpp"
#include "src/graph/interpolation.hpp"
#include "src/graph/window.hpp"

namespace keirin {
namespace detail {
namespace {

void check_interpolation(const Builder& builder, const Interpolate& interpolate, const Shape& from,
                         const Shape& to) {
  check_fillable(builder, from, to);
  for (const Dims& list :
       {interpolate.step, interpolate.offset, interpolate.divisor, interpolate.widening}) {
    if (list.size() == to.size()) continue;
    builder.fail("step, offset, divisor and widening need {} entries each, got {}", to.size(),
                 to_string(list));
  }
  constexpr double largest_coefficient = 16;
  if (!(std::abs(interpolate.cubic_coefficient) <= largest_coefficient)) {
    builder.fail("the cubic coefficient {} is not between -16 and 16",
                 interpolate.cubic_coefficient);
  }
  for (int axis = 0; axis < to.size(); ++axis) {
    const std::int64_t divisor = interpolate.divisor[axis];
    const std::int64_t widening = interpolate.widening[axis];
    if (divisor < 1 || widening < divisor) {
      builder.fail("needs 1 <= divisor <= widening, got {} and {}", divisor, widening);
    }
    // The filters that antialiasing needs tile the axis. Far wider ones would make huge tables.
    constexpr double spare_taps = 1 << 20;
    const double width = static_cast<double>(widening) / static_cast<double>(divisor);
    if ((width - 1) * to[axis].hint() > 4.0 * from[axis].hint() + spare_taps) {
      builder.fail("a filter that is widened {} times is too wide for {} outputs of {} inputs",
                   width, to[axis], from[axis]);
    }
  }
}

Outputs interpolate_outputs(Call& call) {
  const auto& interpolate = call.as<Interpolate>();
  const Tensor x = call[Role::x];
  const Shape size = call.sizes(interpolate.size);
  check_size(call.builder, x, size);
  check_interpolation(call.builder, interpolate, x.shape().from(2), size);
  const bool picks = interpolate.mode == ResampleMode::nearest;
  return {{Role::result, picks ? x.type() : widest_float({x.type()}), resized(x, size)}};
}

Outputs interpolate_gradient_outputs(Call& call) {
  const auto& [forward, input_size] = call.as<InterpolateGradient>();
  const Tensor dy = call[Role::dy];
  check_size(call.builder, dy, input_size);
  check_size(call.builder, dy, forward.size);
  call.builder.expect_dims("dy", dy, resized(dy, forward.size));
  check_interpolation(call.builder, forward, input_size, forward.size);
  return {{Role::result, widest_float({dy.type()}), resized(dy, input_size)}};
}

Type interpolated_type(const Problem& problem) {
  if (problem.as<Interpolate>().mode == ResampleMode::nearest) return picked_type(problem);
  return problem[Role::x].type == f64 ? f64 : f32;
}

void differentiate_interpolate(Backward& step) {
  step.give(Role::x, [&] {
    const InterpolateGradient gradient = {step.as<Interpolate>(),
                                          fix(step[Role::x].shape().from(2))};
    return step.builder.add_operation(gradient, {{Role::dy, step.dy}});
  });
}

void differentiate_interpolate_gradient(Backward& step) {
  step.give(Role::dy, [&] {
    return step.builder.add_operation(step.as<InterpolateGradient>().forward, {{Role::x, step.dy}});
  });
}

/// Whether `Resample`, which more engines know, takes this mode and keeps the result's type.
bool may_resample(ResampleMode mode, Type type) {
  return mode == ResampleMode::linear ||
         (mode == ResampleMode::nearest && widest_float({type}) == type);
}

/// Whether the options place the outputs as `Resample` does, whatever the sizes.
bool are_plain(const InterpolateOptions& options, const Shape& size) {
  const bool is_half_pixel =
      options.coordinates == Coordinates::half_pixel ||
      (options.coordinates == Coordinates::pytorch_half_pixel && !size.contains(1));
  return is_half_pixel && options.scales.empty() && options.region.empty() && !options.antialias &&
         (options.mode != ResampleMode::nearest || options.rounding == Rounding::half_up);
}

/// Whether it places them so at these sizes.
bool is_plain(const Builder& builder, const Interpolate& wanted, const Shape& from,
              const Shape& to) {
  const auto is_like = [&](const Shape& inputs, const Shape& outputs) {
    const Interpolate plain = interpolation(builder, inputs, outputs, {.mode = wanted.mode});
    return wanted.step == plain.step && wanted.offset == plain.offset &&
           wanted.divisor == plain.divisor && wanted.widening == plain.widening;
  };
  return is_like(hints_of(from), hints_of(to)) && is_like(from, to);  // Only a yes needs guards.
}

/// `nearest` as a gather along each axis, whose engine moves elements that f32 cannot hold.
Tensor gathered(Builder& builder, Tensor x, const Interpolate& nearest) {
  for (int axis = 0; axis < nearest.size.size(); ++axis) {
    std::vector<Size> sources(nearest.size[axis]);
    for (std::int64_t output = 0; output < std::ssize(sources); ++output) {
      const __int128 position = __int128{output} * nearest.step[axis] + nearest.offset[axis];
      sources[output] = static_cast<std::int64_t>(
          std::clamp<__int128>(position / nearest.divisor[axis], 0, x.shape()[axis + 2].fix() - 1));
    }
    const Tensor indices = builder.add_sizes(sources, {nearest.size[axis]});
    x = builder.add_operation(Gather{axis + 2}, {{Role::x, x}, {Role::indices, indices}});
  }
  return x;
}

}  // namespace

const Definition interpolate_definition = {.outputs = interpolate_outputs,
                                           .resize = resize_space<Interpolate, &Interpolate::size>,
                                           .differentiate = differentiate_interpolate,
                                           .anchor_type = interpolated_type,
                                           .takes_booleans = true,
                                           .images = {Role::x, Role::result, Role::extra}};

const Definition interpolate_gradient_definition = {
    .outputs = interpolate_gradient_outputs,
    .differentiate = differentiate_interpolate_gradient,
    .images = {Role::dy, Role::result, Role::extra}};

}  // namespace detail

Tensor interpolate(const Tensor& x, const Shape& size, const InterpolateOptions& options) {
  detail::Builder builder("interpolate", x);
  check_size(builder, x, size);
  const Shape space = x.shape().from(2);
  const bool is_wide = bits_of(x.type()) > bits_of(f32) || x.type() == u32;
  if (is_wide && options.mode == ResampleMode::nearest && x.shape().product() != 0 &&
      size.product() != 0) {
    return detail::gathered(builder, x, interpolation(builder, space, fix(size), options));
  }
  const bool blends_integers =
      is_wide && is_integer(x.type()) && options.mode != ResampleMode::nearest;
  const Tensor image = blends_integers ? builder.converted(x, f32) : x;
  const bool may_resample = detail::may_resample(options.mode, image.type());
  // Resample takes any sizes, so there the fractions are made only for their checks.
  const bool is_always_plain = may_resample && detail::are_plain(options, size);
  const Interpolate wanted = is_always_plain
                                 ? interpolation(builder, hints_of(space), hints_of(size), options)
                                 : interpolation(builder, space, size, options);
  if (is_always_plain || (may_resample && detail::is_plain(builder, wanted, space, size))) {
    return builder.add_operation(Resample{options.mode, wanted.size}, {{Role::x, image}}, size);
  }
  return builder.add_operation(wanted, {{Role::x, image}}, size);
}

}  // namespace keirin
