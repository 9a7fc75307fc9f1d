// Convolution and its two gradients.
#include "src/graph/definition.hpp"
#include "src/graph/window.hpp"

namespace keirin {
namespace detail {
namespace {

/// Checks that x has the channels along `axis` of each group of w, and returns w's dimensions.
Shape check_weights(const Builder& builder, const Tensor& x, const Tensor& w, const Window& window,
                    int axis) {
  const Shape dims = w.shape();
  if (dims.size() != x.rank() + 1 || dims.from(3) != window.size || dims[0] < 1) {
    builder.fail("weights {} must be [groups, outputs, inputs, taps...] for window {}",
                 builder.describe(w), to_string(window.size));
  }
  if (x.shape()[1] != dims[0] * dims[axis]) {
    builder.fail("input \"{}\" has {} channels, but weights {} with {} group{} need {}", x.name(),
                 x.shape()[1], builder.describe(w), dims[0], dims[0] == 1 ? "" : "s",
                 dims[0] * dims[axis]);
  }
  return dims;
}

/// Puts the groups of a caller's weights on an axis of their own, unless they have one.
Shape grouped_dims(const Builder& builder, const Tensor& x, const Shape& w, std::string_view name,
                   std::int64_t groups) {
  const int rank = space_of(builder, x).size() + 2;
  if (w.size() == rank + 1 && (groups == 1 || groups == w[0])) return w;
  if (w.size() != rank) {
    builder.fail(
        "weights \"{}\" {} must be [outputs, inputs / groups, taps...] or [{}, outputs / "
        "groups, inputs / groups, taps...] for input {}",
        name, to_string(w), groups == 1 ? "groups" : std::to_string(groups), builder.describe(x));
  }
  if (groups < 1 || w[0] % groups != 0) {
    builder.fail("weights \"{}\" {} do not divide into {} groups", name, to_string(w), groups);
  }
  return image_dims(groups, w[0] / groups, w.from(1));
}

Tensor grouped(Builder& builder, const Tensor& x, const Tensor& w, std::int64_t groups) {
  return builder.reshape(w, grouped_dims(builder, x, w.shape(), w.name(), groups));
}

Window window_of(const Shape& weights, const ConvOptions& options) {
  return with_defaults({fix(weights.from(3)), options.stride, options.dilation, options.padding,
                        options.padding_end});
}

Tensor add_bias(Builder& builder, const Tensor& y, const OptionalTensor& bias) {
  if (!bias) return y;
  const Size channels = y.shape()[1];
  builder.expect_dims("bias", *bias, {channels});
  const Shape dims = image_dims(1, channels, Dims::filled(y.rank() - 2, 1));
  return builder.add_formula({Function::add}, {y, builder.reshape(*bias, dims)});
}

/// The smallest input from which a convolution gives x.
Shape smallest_input(const Builder& builder, const Tensor& x, const Window& window) {
  check_window(builder, x, window);
  Shape size = space_of(builder, x);
  for (int axis = 0; axis < size.size(); ++axis) {
    if (size[axis] == 0) continue;
    if (!is_countable({size[axis], window.stride[axis]})) {
      builder.fail("stride {} is too large for {}", to_string(window.stride), builder.describe(x));
    }
    size[axis] = (size[axis] - 1) * window.stride[axis] + extent_of(window, axis) -
                 window.padding[axis] - window.padding_end[axis];
  }
  return size;
}

Outputs conv_outputs(Call& call) {
  const auto& conv = call.as<Conv>();
  const Tensor x = call[Role::x];
  const Tensor w = call[Role::w];
  const Shape space = slide_over(call.builder, x, conv.window);
  const Shape weights = check_weights(call.builder, x, w, conv.window, 2);
  return {{Role::result, product_type(x.type(), w.type()),
           image_dims(x.shape()[0], weights[0] * weights[1], space)}};
}

Outputs conv_data_gradient_outputs(Call& call) {
  const auto& gradient = call.as<ConvDataGradient>();
  const Builder& builder = call.builder;
  const Tensor x = call[Role::x];
  const Tensor w = call[Role::w];
  check_window(builder, x, gradient.window);
  const Shape size = call.sizes(gradient.input_size);
  check_size(builder, x, size);
  const Shape weights = check_weights(builder, x, w, gradient.window, 1);
  const Shape space = window_positions(gradient.window, size);
  if (space != space_of(builder, x)) {
    builder.fail("a convolution over size {} gives {}, which is not the size of {}",
                 to_string(size), to_string(space), builder.describe(x));
  }
  return {{Role::result, product_type(x.type(), w.type()),
           image_dims(x.shape()[0], weights[0] * weights[2], size)}};
}

Outputs conv_weight_gradient_outputs(Call& call) {
  const auto& gradient = call.as<ConvWeightGradient>();
  const Builder& builder = call.builder;
  const Tensor x = call[Role::x];
  const Tensor dy = call[Role::dy];
  check_window(builder, x, gradient.window);
  check_window(builder, dy, gradient.window);
  const Size inputs = x.shape()[1];
  const Size outputs = dy.shape()[1];
  const Shape space = window_positions(gradient.window, space_of(builder, x));
  builder.expect_dims("dy", dy, image_dims(x.shape()[0], outputs, space));
  const std::int64_t groups = gradient.groups;
  if (groups < 1 || inputs % groups != 0 || outputs % groups != 0) {
    builder.fail("the channels of {} and {} do not divide into {} groups", builder.describe(x),
                 builder.describe(dy), groups);
  }
  Shape dims = {groups, outputs / groups, inputs / groups};
  for (const std::int64_t taps : gradient.window.size) dims.push_back(taps);
  return {{Role::result, widest_float({x.type(), dy.type()}), dims}};
}

/// A convolution and its two gradients are the partial derivatives of one trilinear form in the
/// input, the weights and the output. Each member gives one of the three from the other two.
struct ConvolutionForm {
  Builder& builder;
  const Window& window;
  Tensor x;
  Tensor w;
  Tensor y;

  Tensor output() const {
    return builder.add_operation(Conv{window}, {{Role::x, x}, {Role::w, w}});
  }
  Tensor input() const {
    const Shape size = x.shape().from(2);
    return builder.add_operation(ConvDataGradient{window, hints_of(size)},
                                 {{Role::x, y}, {Role::w, w}}, size);
  }
  Tensor weights() const {
    return builder.add_operation(ConvWeightGradient{window, w.shape()[0].fix()},
                                 {{Role::x, x}, {Role::dy, y}});
  }
};

void differentiate_conv(Backward& step) {
  const auto& conv = step.as<Conv>();
  const ConvolutionForm form{step.builder, conv.window, step[Role::x], step[Role::w], step.dy};
  step.give(Role::x, [&] { return form.input(); });
  step.give(Role::w, [&] { return form.weights(); });
}

void differentiate_conv_data_gradient(Backward& step) {
  const auto& conv = step.as<ConvDataGradient>();
  const ConvolutionForm form{step.builder, conv.window, step.dy, step[Role::w], step[Role::x]};
  step.give(Role::x, [&] { return form.output(); });
  step.give(Role::w, [&] { return form.weights(); });
}

void differentiate_conv_weight_gradient(Backward& step) {
  const auto& conv = step.as<ConvWeightGradient>();
  const ConvolutionForm form{step.builder, conv.window, step[Role::x], step.dy, step[Role::dy]};
  step.give(Role::x, [&] { return form.input(); });
  step.give(Role::dy, [&] { return form.output(); });
}

/// Each element of the convolution's output takes a filter of the weights.
template <Role output, Role weights>
double multiply_adds(const Problem& problem) {
  return static_cast<double>(problem[output].elements()) * problem[weights].dims.from(2).product();
}

std::optional<ValidValues> valid_values(const Problem& problem, Role role) {
  if (role != Role::w) return std::nullopt;
  return valid_weights(problem[role], problem[role].dims.from(2).product());
}

}  // namespace

const Definition conv_definition = {.outputs = conv_outputs,
                                    .differentiate = differentiate_conv,
                                    .anchor_type = contraction_type,
                                    .sums_integers = true,
                                    .is_contraction = true,
                                    .images = {Role::x, Role::result, Role::extra},
                                    .result_layout = ResultLayout::canonical,
                                    .multiply_adds = multiply_adds<Role::result, Role::w>,
                                    .valid_values = valid_values};

const Definition conv_data_gradient_definition = {
    .outputs = conv_data_gradient_outputs,
    .resize = resize_space<ConvDataGradient, &ConvDataGradient::input_size>,
    .differentiate = differentiate_conv_data_gradient,
    .anchor_type = contraction_type,
    .sums_integers = true,
    .is_contraction = true,
    .images = {Role::x, Role::result, Role::extra},
    .result_layout = ResultLayout::canonical,
    .multiply_adds = multiply_adds<Role::x, Role::w>,
    .valid_values = valid_values};

const Definition conv_weight_gradient_definition = {
    .outputs = conv_weight_gradient_outputs,
    .differentiate = differentiate_conv_weight_gradient,
    .images = {Role::x, Role::dy},
    .result_layout = ResultLayout::canonical,
    .keeps_axes = false,
    .multiply_adds = multiply_adds<Role::dy, Role::result>};

}  // namespace detail

using detail::Builder;

Tensor conv(const Tensor& x, const Tensor& w, const ConvOptions& options) {
  Builder builder("conv", x);
  const Tensor weights = detail::grouped(builder, x, w, options.groups);
  const Conv operation{detail::window_of(weights.shape(), options)};
  const Tensor y = builder.add_operation(operation, {{Role::x, x}, {Role::w, weights}});
  return detail::add_bias(builder, y, options.bias);
}

Tensor conv_transposed(const Tensor& x, const Tensor& w, const ConvOptions& options,
                       const Shape& size) {
  Builder builder("conv_transposed", x);
  const Tensor weights = detail::grouped(builder, x, w, options.groups);
  const Window window = detail::window_of(weights.shape(), options);
  const Shape space = size.empty() ? detail::smallest_input(builder, x, window) : size;
  const Tensor y = builder.add_operation(ConvDataGradient{window, hints_of(space)},
                                         {{Role::x, x}, {Role::w, weights}}, space);
  return detail::add_bias(builder, y, options.bias);
}

Tensor conv_weight_gradient(const Tensor& x, const Tensor& dy, const Dims& w_dims,
                            const ConvOptions& options) {
  Builder builder("conv_weight_gradient", x);
  const Shape dims = detail::grouped_dims(builder, x, w_dims, "w", options.groups);
  const ConvWeightGradient operation{detail::window_of(dims, options), dims[0].fix()};
  const Tensor dw = builder.add_operation(operation, {{Role::x, x}, {Role::dy, dy}});
  if (dw.shape() != dims) {
    builder.fail("weights {} do not take the channels of {} to those of {}", to_string(w_dims),
                 builder.describe(x), builder.describe(dy));
  }
  return builder.reshape(dw, w_dims);
}

}  // namespace keirin
