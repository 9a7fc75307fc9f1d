// Reductions along axes.
#include "src/graph/definition.hpp"
#include "src/graph/factors.hpp"
#include "src/graph/strides.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs reduce_outputs(Call& call) {
  const auto& reduce = call.as<Reduce>();
  const Tensor x = call[Role::x];
  return {{Role::result, reduced_type(reduce.mode, x.type()),
           reduced_dims(call.builder, x, reduce.axes)}};
}

Tensor reduce_gradient(const Reduce& forward, Backward& step) {
  const Tensor x = step[Role::x];
  if (forward.mode == ReduceMode::sum) return broadcast(step.dy, x.shape());
  if (forward.mode == ReduceMode::product) {
    const Factors factors(step.builder, x);
    return product_of_others(step.builder, step.dy, factors, [&](ReduceMode mode, auto part) {
      return reduce(factors.*part, {mode, forward.axes});
    });
  }
  if (forward.mode == ReduceMode::mean) {
    const Size count = permuted(x.shape(), forward.axes).product();
    const Tensor share = count.is_fixed() ? linear(step.dy, 1.0 / count.hint())
                                          : step.dy / step.builder.add_sizes({&count, 1}, {});
    return broadcast(share, x.shape());
  }
  if (forward.mode == ReduceMode::power_sum) {
    const Formula power{Function::pow, 1, forward.power, Form::derivative};
    const Formula sign{.function = Function::abs, .form = Form::derivative};
    return step.dy * pointwise(power, {magnitude_of(x)}) * pointwise(sign, {x});
  }
  // Ties share the gradient.
  const Tensor wins = is_extreme(x, step.y);
  const Tensor winners =
      reduce(convert(wins, float_type(x.type())), {ReduceMode::sum, forward.axes});
  return select(wins, step.dy / winners, step.zero());
}

void differentiate_reduce(Backward& step) {
  step.give(Role::x, [&] { return reduce_gradient(step.as<Reduce>(), step); });
}

Type anchor_type(const Problem& problem) {
  return arithmetic_type(reduced_type(problem.as<Reduce>().mode, problem[Role::x].type));
}

/// A long product of other factors would underflow.
std::optional<ValidValues> valid_factors(const Problem& problem, Role role) {
  if (role != Role::x || problem.as<Reduce>().mode != ReduceMode::product) return std::nullopt;
  return ValidValues{0.99, 1.01};
}

}  // namespace

const Definition reduce_definition = {.outputs = reduce_outputs,
                                      .differentiate = differentiate_reduce,
                                      .anchor_type = anchor_type,
                                      .takes_booleans = true,
                                      .sums_integers = true,
                                      .valid_values = valid_factors};

}  // namespace detail

using detail::Builder;

Tensor reduce(const Tensor& x, const Reduce& options) {
  Builder builder("reduce", x);
  Reduce operation = options;
  for (std::int64_t& axis : operation.axes) axis = builder.axis_of(x, axis);
  std::ranges::partial_sort(operation.axes, operation.axes.end());
  const bool counts =
      x.type() == boolean && !is_integer(detail::reduced_type(options.mode, boolean));
  return builder.add_operation(operation, {{Role::x, counts ? builder.converted(x, u8) : x}});
}

}  // namespace keirin
