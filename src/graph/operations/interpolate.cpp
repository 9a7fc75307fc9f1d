// Resampling with any placement of the outputs, and its gradient.
#include <cmath>

#include "src/graph/definition.hpp"
#include "src/graph/interpolation.hpp"
#include "src/graph/window.hpp"

namespace keirin {
namespace detail {
namespace {

void check_interpolation(const Builder& builder, const Interpolate& interpolate, const Dims& from) {
  const Dims& to = interpolate.size;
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
    if ((width - 1) * to[axis] > 4.0 * from[axis] + spare_taps) {
      builder.fail("a filter that is widened {} times is too wide for {} outputs of {} inputs",
                   width, to[axis], from[axis]);
    }
  }
}

Outputs interpolate_outputs(Call& call) {
  const auto& interpolate = call.as<Interpolate>();
  const Tensor x = call[Role::x];
  check_size(call.builder, x, interpolate.size);
  check_interpolation(call.builder, interpolate, x.dims().from(2));
  const bool picks = interpolate.mode == ResampleMode::nearest;
  return {
      {Role::result, picks ? x.type() : widest_float({x.type()}), resized(x, interpolate.size)}};
}

Outputs interpolate_gradient_outputs(Call& call) {
  const auto& [forward, input_size] = call.as<InterpolateGradient>();
  const Tensor dy = call[Role::dy];
  check_size(call.builder, dy, input_size);
  check_size(call.builder, dy, forward.size);
  call.builder.expect_dims("dy", dy, resized(dy, forward.size));
  check_interpolation(call.builder, forward, input_size);
  return {{Role::result, widest_float({dy.type()}), resized(dy, input_size)}};
}

Type interpolated_type(const Problem& problem) {
  if (problem.as<Interpolate>().mode == ResampleMode::nearest) return picked_type(problem);
  return problem[Role::x].type == f64 ? f64 : f32;
}

void differentiate_interpolate(Backward& step) {
  step.give(Role::x, [&] {
    const InterpolateGradient gradient = {step.as<Interpolate>(), step[Role::x].dims().from(2)};
    return step.builder.add_operation(gradient, {{Role::dy, step.dy}});
  });
}

void differentiate_interpolate_gradient(Backward& step) {
  step.give(Role::dy, [&] {
    return step.builder.add_operation(step.as<InterpolateGradient>().forward, {{Role::x, step.dy}});
  });
}

/// Whether `Resample`, which more engines know, gives the same.
bool is_resample(const Builder& builder, const Interpolate& wanted, const Tensor& x) {
  if (wanted.mode == ResampleMode::cubic) return false;
  if (wanted.mode == ResampleMode::nearest && widest_float({x.type()}) != x.type()) return false;
  const Interpolate plain =
      interpolation(builder, x.dims().from(2), wanted.size, {.mode = wanted.mode});
  return wanted.step == plain.step && wanted.offset == plain.offset &&
         wanted.divisor == plain.divisor && wanted.widening == plain.widening;
}

/// `nearest` as a gather along each axis, whose engine moves elements that f32 cannot hold.
Tensor gathered(Builder& builder, Tensor x, const Interpolate& nearest) {
  for (int axis = 0; axis < nearest.size.size(); ++axis) {
    std::vector<std::int64_t> sources(nearest.size[axis]);
    for (std::int64_t output = 0; output < std::ssize(sources); ++output) {
      const __int128 position = __int128{output} * nearest.step[axis] + nearest.offset[axis];
      sources[output] = static_cast<std::int64_t>(
          std::clamp<__int128>(position / nearest.divisor[axis], 0, x.dims()[axis + 2] - 1));
    }
    const Tensor indices = builder.add_tensor(
        {.kind = TensorKind::constant,
         .type = s64,
         .dims = {nearest.size[axis]},
         .layout = row_major,
         .constant = Constant::copy(sources.data(), std::span(sources).size_bytes())});
    x = builder.add_operation(Gather{axis + 2}, {{Role::x, x}, {Role::indices, indices}});
  }
  return x;
}

}  // namespace

const Definition interpolate_definition = {.outputs = interpolate_outputs,
                                           .differentiate = differentiate_interpolate,
                                           .anchor_type = interpolated_type,
                                           .takes_booleans = true,
                                           .images = {Role::x, Role::result, Role::extra}};

const Definition interpolate_gradient_definition = {
    .outputs = interpolate_gradient_outputs,
    .differentiate = differentiate_interpolate_gradient,
    .images = {Role::dy, Role::result, Role::extra}};

}  // namespace detail

Tensor interpolate(const Tensor& x, const Dims& size, const InterpolateOptions& options) {
  detail::Builder builder("interpolate", x);
  check_size(builder, x, size);
  const Interpolate wanted = interpolation(builder, x.dims().from(2), size, options);
  const bool is_wide = bits_of(x.type()) > bits_of(f32);
  if (is_wide && options.mode == ResampleMode::nearest && x.dims().product() != 0 &&
      size.product() != 0) {
    return detail::gathered(builder, x, wanted);
  }
  const bool blends_s64 = x.type() == s64 && options.mode != ResampleMode::nearest;
  const Tensor image = blends_s64 ? builder.converted(x, f32) : x;
  if (detail::is_resample(builder, wanted, image)) {
    return builder.add_operation(Resample{options.mode, size}, {{Role::x, image}});
  }
  return builder.add_operation(wanted, {{Role::x, image}});
}

}  // namespace keirin
