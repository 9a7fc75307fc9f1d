// Pooling the bins of boxes from bilinear samples, and its gradient.
#include "src/graph/definition.hpp"
#include "src/graph/interpolation.hpp"
#include "src/graph/sampling.hpp"
#include "src/graph/window.hpp"

namespace keirin {
namespace detail {
namespace {

/// Along each axis of a bin, which thus has a million.
constexpr std::int64_t most_samples = 1024;
/// Beyond this, f32 cannot tell one pixel from the next.
constexpr std::int64_t most_pixels = 1 << 24;

void check_options(const Builder& builder, const RoiAlign& options) {
  if (options.size.size() != 2 || !is_countable(options.size)) {
    builder.fail("size {} is not a height and a width", to_string(options.size));
  }
  if (options.mode != PoolMode::average && options.mode != PoolMode::max) {
    builder.fail("the mode is neither average nor max");
  }
  if (options.samples < 0 || options.samples > most_samples) {
    builder.fail("samples is {}, not 0 to {}", options.samples, most_samples);
  }
  if (!(0x1p-24 <= options.scale && options.scale <= 0x1p24)) {
    builder.fail("the scale {} is not between 2^-24 and 2^24", options.scale);
  }
}

/// Checks the boxes and their indices, for images of these dimensions.
Shape pooled_dims(Call& call, const RoiAlign& options, const Shape& images) {
  const Builder& builder = call.builder;
  check_options(builder, options);
  if (images.size() != 4 || !is_countable(images) || std::max(images[2], images[3]) > most_pixels) {
    builder.fail("needs images of [batch, channels, height, width], with sides up to 2^24, got {}",
                 to_string(images));
  }
  const Tensor boxes = call[Role::boxes];
  if (boxes.rank() != 2 || boxes.shape()[1] != 4) {
    builder.fail("the boxes {} are not [count, 4]", builder.describe(boxes));
  }
  const Size count = boxes.shape()[0];
  builder.expect_dims("indices", call.positions(Role::indices), {count});
  if (count > 0) {
    if (images[0] == 0) builder.fail("has {} boxes, but no image", count);
    check_fillable(builder, images.from(2), options.size);
  }
  return image_dims(count, images[1], options.size);
}

Outputs roi_align_outputs(Call& call) {
  const Tensor x = call[Role::x];
  return {
      {Role::result, widest_float({x.type()}), pooled_dims(call, call.as<RoiAlign>(), x.shape())}};
}

Outputs roi_align_gradient_outputs(Call& call) {
  const auto& [forward, input_dims] = call.as<RoiAlignGradient>();
  const Tensor dy = call.with_dims(Role::dy, pooled_dims(call, forward, input_dims));
  if (forward.mode != PoolMode::average) call.builder.fail("the mode is not average");
  return {{Role::result, widest_float({dy.type()}), input_dims}};
}

/// Both operations are linear in their image, and each is the other's gradient.
void give_adjoint(Backward& step, Role own, const Operation& adjoint, Role adjoints) {
  step.refuse(Role::boxes, "roi_align");
  step.give(own, [&] {
    return step.builder.add_operation(adjoint, {{adjoints, step.dy},
                                                {Role::boxes, step[Role::boxes]},
                                                {Role::indices, step[Role::indices]}});
  });
}

void differentiate_roi_align(Backward& step) {
  const auto& forward = step.as<RoiAlign>();
  if (forward.mode == PoolMode::max) step.refuse(Role::x, "roi_align with the mode max");
  give_adjoint(step, Role::x, RoiAlignGradient{forward, step[Role::x].dims()}, Role::dy);
}

void differentiate_roi_align_gradient(Backward& step) {
  give_adjoint(step, Role::dy, step.as<RoiAlignGradient>().forward, Role::x);
}

/// Most boxes lie inside the image. Some stick out, and a few have their corners swapped.
std::optional<ValidValues> valid_boxes(const Problem& problem, Role role) {
  const auto* gradient = std::get_if<RoiAlignGradient>(&problem.operation);
  const Dims images = problem[gradient ? Role::result : Role::x].dims;
  if (role == Role::indices) return ValidValues{0, std::max(0.0, images[0] - 1.0)};
  if (role != Role::boxes) return std::nullopt;
  const double scale = (gradient ? gradient->forward : problem.as<RoiAlign>()).scale;
  return ValidValues{.at = [=](std::int64_t position, std::uint32_t random) {
    const double share = (position % 4 < 2 ? -0.15 : 0.45) + 0.7 * (random % 4096) / 4096;
    return share * images[3 - position % 2] / scale;
  }};
}

}  // namespace

const Definition roi_align_definition = {.outputs = roi_align_outputs,
                                         .differentiate = differentiate_roi_align,
                                         .images = {Role::x, Role::result, Role::extra},
                                         .valid_values = valid_boxes};

const Definition roi_align_gradient_definition = {.outputs = roi_align_gradient_outputs,
                                                  .differentiate = differentiate_roi_align_gradient,
                                                  .images = {Role::dy, Role::result, Role::extra},
                                                  .valid_values = valid_boxes};

}  // namespace detail

Tensor roi_align(const Tensor& x, const Tensor& boxes, const Tensor& indices,
                 const RoiAlign& options) {
  detail::Builder builder("roi_align", x);
  return builder.add_operation(options, {{Role::x, sampled_image(builder, x)},
                                         {Role::boxes, coordinates_for(builder, x, boxes)},
                                         {Role::indices, indices}});
}

}  // namespace keirin
