// Layer, RMS, batch and group norm, and their gradient.
#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

Shape statistics_dims(const Builder& builder, const Tensor& x, const Norm& norm) {
  Shape dims = reduced_dims(builder, x, norm.axes);
  if (!(norm.epsilon >= 0)) builder.fail("epsilon must be 0 or more, got {}", norm.epsilon);
  if (norm.groups == 1) return dims;
  if (norm.groups < 1 || !norm.axes.contains(1) || x.shape()[1] % norm.groups != 0) {
    builder.fail("the channels of {} cannot be normalised in {} groups", builder.describe(x),
                 norm.groups);
  }
  dims[1] = norm.groups;
  return dims;
}

void read_statistics(Call& call, const Norm& norm, const Shape& dims) {
  if (norm.centred) call.with_dims(Role::mean, dims);
  call.with_dims(Role::variance, dims);
}

void check_parameter_dims(const Builder& builder, const Tensor& x, const Shape& dims) {
  if (broadcast_dims(x.shape(), dims) != x.shape()) {
    builder.fail("a scale or shift of {} does not broadcast to {}", to_string(dims),
                 builder.describe(x));
  }
}

/// A kind of norm over one input, with the shapes of its tensors as the caller has them, without
/// the 1s, and as a problem has them.
class NormShapes {
 public:
  NormShapes(Builder& builder, const Tensor& x, NormKind kind, double epsilon) : builder_(builder) {
    const Shape dims = x.shape();
    const int rank = dims.size();
    const bool trailing = kind.family == Family::layer || kind.family == Family::rms;
    if (trailing && (kind.count < 1 || kind.count > rank)) {
      builder.fail("{} does not have {} trailing axes", builder.describe(x), kind.count);
    }
    if (!trailing && rank < 2) builder.fail("{} has no channels", builder.describe(x));
    norm = {.groups = kind.family == Family::group ? kind.count : 1,
            .epsilon = epsilon,
            .centred = kind.family != Family::rms};
    for (int axis = 0; axis < rank; ++axis) {
      const bool has_parameters = trailing ? axis >= rank - kind.count : axis == 1;
      const int unreduced_axis = kind.family == Family::batch ? 1 : 0;
      const bool reduced = trailing ? has_parameters : axis != unreduced_axis;
      if (reduced) norm.axes.push_back(axis);
      if (!reduced) callers_statistics.push_back(dims[axis]);
      if (has_parameters) callers_parameters.push_back(dims[axis]);
      parameters.push_back(has_parameters ? dims[axis] : 1);
    }
    if (kind.family == Family::group) callers_statistics.push_back(norm.groups);
    statistics = statistics_dims(builder, x, norm);
  }

  Input parameter(Role role, const OptionalTensor& tensor) const {
    return reshaped(role, tensor, callers_parameters, parameters);
  }
  Input statistic(Role role, const OptionalTensor& tensor) const {
    return reshaped(role, tensor, callers_statistics, statistics);
  }
  OptionalTensor for_caller(const Tensor& result, Role role, const Shape& dims) const {
    const OptionalTensor output = builder_.output_beside(result, role);
    return output ? builder_.reshape(*output, dims) : output;
  }

  Norm norm;
  Shape parameters;
  Shape statistics;
  Shape callers_parameters;
  Shape callers_statistics;

 private:
  using Family = NormKind::Family;

  Input reshaped(Role role, const OptionalTensor& tensor, const Shape& from,
                 const Shape& to) const {
    if (!tensor) return {role, tensor};
    builder_.expect_dims(name_of(role), *tensor, from);
    return {role, builder_.reshape(*tensor, to)};
  }

  Builder& builder_;
};

NormResult add_norm(std::string_view function, const Tensor& x, NormKind kind,
                    const NormOptions& options) {
  Builder builder(function, x);
  NormShapes shapes(builder, x, kind, options.epsilon);
  shapes.norm.given_statistics = options.mean || options.variance;
  const Tensor y =
      builder.add_operation(shapes.norm, {{Role::x, x},
                                          shapes.parameter(Role::scale, options.scale),
                                          shapes.parameter(Role::shift, options.shift),
                                          shapes.statistic(Role::mean, options.mean),
                                          shapes.statistic(Role::variance, options.variance)});
  if (options.variance) return {y, options.mean, *options.variance};
  return {y, shapes.for_caller(y, Role::mean, shapes.callers_statistics),
          shapes.for_caller(y, Role::variance, shapes.callers_statistics).value()};
}

Outputs norm_outputs(Call& call) {
  const auto& norm = call.as<Norm>();
  const Tensor x = call[Role::x];
  const Shape statistics = statistics_dims(call.builder, x, norm);
  std::vector<Type> types = {x.type()};
  for (const Role role : {Role::scale, Role::shift}) {
    const OptionalTensor parameter = call.find(role);
    if (!parameter) continue;
    check_parameter_dims(call.builder, x, parameter->shape());
    types.push_back(parameter->type());
  }
  Outputs outputs = {{Role::result, widest_float(types), x.shape()}};
  if (norm.given_statistics) {
    read_statistics(call, norm, statistics);
  } else {
    if (norm.centred) outputs.push_back({Role::mean, statistics_type(x.type()), statistics});
    outputs.push_back({Role::variance, statistics_type(x.type()), statistics});
  }
  return outputs;
}

Outputs norm_gradient_outputs(Call& call) {
  const auto& gradient = call.as<NormGradient>();
  const Tensor x = call[Role::x];
  const Tensor dy = call.with_dims(Role::dy, x.shape());
  read_statistics(call, gradient.forward, statistics_dims(call.builder, x, gradient.forward));
  const Dims& parameters = gradient.parameter_dims;
  check_parameter_dims(call.builder, x, parameters);
  const Type parameter_type = call.find(Role::scale)
                                  ? widest_float({call.with_dims(Role::scale, parameters).type()})
                                  : statistics_type(x.type());
  return {{Role::result, widest_float({x.type(), dy.type()}), x.shape()},
          {Role::dscale, parameter_type, parameters},
          {Role::dshift, parameter_type, parameters}};
}

void differentiate_norm(Backward& step) {
  const auto& norm = step.as<Norm>();
  for (const Role given : {Role::mean, Role::variance}) step.refuse(given, "a norm");
  const OptionalTensor parameter =
      step.find(Role::scale) ? step.find(Role::scale) : step.find(Role::shift);
  const NormGradient gradient{norm, parameter ? parameter->dims() : Dims::filled(step.y.rank(), 1)};
  Once gradients(step.builder, [&] {
    std::vector<Input> inputs = {{Role::x, step[Role::x]}, {Role::dy, step.dy}};
    for (const Role role : {Role::mean, Role::variance, Role::scale}) {
      inputs.push_back({role, step.find(role)});
    }
    return step.builder.add_operation(gradient, inputs);
  });
  step.give(Role::x, gradients[Role::result]);
  step.give(Role::scale, gradients[Role::dscale]);
  step.give(Role::shift, gradients[Role::dshift]);
}

std::optional<ValidValues> valid_variance(const Problem& /*problem*/, Role role) {
  return role == Role::variance ? std::optional(ValidValues{0.5, 1.5}) : std::nullopt;
}

}  // namespace

const Definition norm_definition = {
    .outputs = norm_outputs, .differentiate = differentiate_norm, .valid_values = valid_variance};

const Definition norm_gradient_definition = {.outputs = norm_gradient_outputs,
                                             .valid_values = valid_variance};

}  // namespace detail

using detail::Builder;

NormResult norm(const Tensor& x, NormKind kind, const NormOptions& options) {
  return detail::add_norm("norm", x, kind, options);
}

Tensor layer_norm(const Tensor& x, const NormOptions& options) {
  return detail::add_norm("layer_norm", x, {NormKind::Family::layer}, options).y;
}

Tensor rms_norm(const Tensor& x, const NormOptions& options) {
  return detail::add_norm("rms_norm", x, {NormKind::Family::rms}, options).y;
}

Tensor batch_norm(const Tensor& x, const NormOptions& options) {
  return detail::add_norm("batch_norm", x, {NormKind::Family::batch}, options).y;
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const NormOptions& options) {
  return detail::add_norm("group_norm", x, {NormKind::Family::group, groups}, options).y;
}

NormGradients norm_gradient(const Tensor& x, const Tensor& dy, NormKind kind,
                            const NormOptions& options, bool given_statistics) {
  Builder builder("norm_gradient", x);
  detail::NormShapes shapes(builder, x, kind, options.epsilon);
  shapes.norm.given_statistics = given_statistics;
  const Tensor dx = builder.add_operation(NormGradient{shapes.norm, fix(shapes.parameters)},
                                          {{Role::x, x},
                                           {Role::dy, dy},
                                           shapes.statistic(Role::mean, options.mean),
                                           shapes.statistic(Role::variance, options.variance),
                                           shapes.parameter(Role::scale, options.scale)});
  return {dx, shapes.for_caller(dx, Role::dscale, shapes.callers_parameters).value(),
          shapes.for_caller(dx, Role::dshift, shapes.callers_parameters).value()};
}

}  // namespace keirin
