// Operations that sum along axes: softmax, the norms and plain reductions.
#include "src/graph/shape_rules.hpp"

namespace keirin {
namespace detail {
namespace {

/// x's dimensions with 1 along the axes, which must ascend.
Dims reduced_dims(const Builder& builder, const Tensor& x, const Dims& axes) {
  Dims dims = x.dims();
  std::int64_t previous = -1;
  for (const std::int64_t axis : axes) {
    if (axis <= previous || axis >= dims.size()) {
      builder.fail("{} are not distinct, ascending axes of {}", to_string(axes),
                   builder.describe(x));
    }
    dims[axis] = 1;
    previous = axis;
  }
  return dims;
}

Dims statistics_dims(const Builder& builder, const Tensor& x, const Norm& norm) {
  Dims dims = reduced_dims(builder, x, norm.axes);
  if (!(norm.epsilon >= 0)) builder.fail("epsilon must be 0 or more, got {}", norm.epsilon);
  if (norm.groups == 1) return dims;
  if (norm.groups < 1 || !norm.axes.contains(1) || x.dims()[1] % norm.groups != 0) {
    builder.fail("the channels of {} cannot be normalised in {} groups", builder.describe(x),
                 norm.groups);
  }
  dims[1] = norm.groups;
  return dims;
}

void read_statistics(Call& call, const Norm& norm, const Dims& dims) {
  if (norm.centred) call.with_dims(Role::mean, dims);
  call.with_dims(Role::variance, dims);
}

void check_parameter_dims(const Builder& builder, const Tensor& x, const Dims& dims) {
  if (broadcast_dims(x.dims(), dims) != x.dims()) {
    builder.fail("a scale or shift of {} does not broadcast to {}", to_string(dims),
                 builder.describe(x));
  }
}

/// A kind of norm over one input, with the shapes of its tensors as the caller has them, without
/// the 1s, and as a problem has them.
class NormShapes {
 public:
  NormShapes(Builder& builder, const Tensor& x, NormKind kind, double epsilon) : builder_(builder) {
    const Dims dims = x.dims();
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
  OptionalTensor for_caller(const Tensor& result, Role role, const Dims& dims) const {
    const OptionalTensor output = builder_.output_beside(result, role);
    return output ? builder_.reshape(*output, dims) : output;
  }

  Norm norm;
  Dims parameters;
  Dims statistics;
  Dims callers_parameters;
  Dims callers_statistics;

 private:
  using Family = NormKind::Family;

  Input reshaped(Role role, const OptionalTensor& tensor, const Dims& from, const Dims& to) const {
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

}  // namespace

Outputs outputs_of(const Softmax& softmax, Call& call) {
  const Tensor x = call[Role::x];
  reduced_dims(call.builder, x, {softmax.axis});
  return {{Role::result, widest_float({x.type()}), x.dims()}};
}

Outputs outputs_of(const SoftmaxGradient& gradient, Call& call) {
  const Tensor y = call[Role::y];
  const Tensor dy = call.with_dims(Role::dy, y.dims());
  reduced_dims(call.builder, y, {gradient.forward.axis});
  return {{Role::result, widest_float({y.type(), dy.type()}), y.dims()}};
}

Outputs outputs_of(const Norm& norm, Call& call) {
  const Tensor x = call[Role::x];
  const Dims statistics = statistics_dims(call.builder, x, norm);
  std::vector<Type> types = {x.type()};
  for (const Role role : {Role::scale, Role::shift}) {
    const OptionalTensor parameter = call.find(role);
    if (!parameter) continue;
    check_parameter_dims(call.builder, x, parameter->dims());
    types.push_back(parameter->type());
  }
  Outputs outputs = {{Role::result, widest_float(types), x.dims()}};
  if (norm.given_statistics) {
    read_statistics(call, norm, statistics);
  } else {
    if (norm.centred) outputs.push_back({Role::mean, statistics_type(x.type()), statistics});
    outputs.push_back({Role::variance, statistics_type(x.type()), statistics});
  }
  return outputs;
}

Outputs outputs_of(const NormGradient& gradient, Call& call) {
  const Tensor x = call[Role::x];
  const Tensor dy = call.with_dims(Role::dy, x.dims());
  read_statistics(call, gradient.forward, statistics_dims(call.builder, x, gradient.forward));
  const Dims& parameters = gradient.parameter_dims;
  check_parameter_dims(call.builder, x, parameters);
  const Type parameter_type = call.find(Role::scale)
                                  ? widest_float({call.with_dims(Role::scale, parameters).type()})
                                  : statistics_type(x.type());
  return {{Role::result, widest_float({x.type(), dy.type()}), x.dims()},
          {Role::dscale, parameter_type, parameters},
          {Role::dshift, parameter_type, parameters}};
}

Outputs outputs_of(const Reduce& reduce, Call& call) {
  const Tensor x = call[Role::x];
  return {{Role::result, reduced_type(reduce.mode, x.type()),
           reduced_dims(call.builder, x, reduce.axes)}};
}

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
  const Tensor dx = builder.add_operation(NormGradient{shapes.norm, shapes.parameters},
                                          {{Role::x, x},
                                           {Role::dy, dy},
                                           shapes.statistic(Role::mean, options.mean),
                                           shapes.statistic(Role::variance, options.variance),
                                           shapes.parameter(Role::scale, options.scale)});
  return {dx, shapes.for_caller(dx, Role::dscale, shapes.callers_parameters).value(),
          shapes.for_caller(dx, Role::dshift, shapes.callers_parameters).value()};
}

Tensor reduce(const Tensor& x, const Reduce& options) {
  Builder builder("reduce", x);
  Reduce operation = options;
  for (std::int64_t& axis : operation.axes) axis = builder.axis_of(x, axis);
  std::ranges::partial_sort(operation.axes, operation.axes.end());
  return builder.add_operation(operation, {{Role::x, x}});
}

}  // namespace keirin
