// Running sums and products along an axis.
#include <cmath>

#include "src/graph/definition.hpp"
#include "src/graph/factors.hpp"

namespace keirin {
namespace detail {
namespace {

Outputs scan_outputs(Call& call) {
  const auto& scan = call.as<Scan>();
  const Tensor x = call[Role::x];
  call.check_axis(x, scan.axis);
  if (scan.mode != ReduceMode::sum && scan.mode != ReduceMode::product) {
    call.builder.fail("needs the mode sum or product");
  }
  return {{Role::result, reduced_type(scan.mode, x.type()), x.shape()}};
}

/// For each element, the sum of `values` over the results that it has a part in.
Tensor sum_over_results(const Tensor& values, const Scan& forward) {
  return scan(values, {ReduceMode::sum, forward.axis, forward.exclusive, !forward.reverse});
}

/// For each element, `sum_of` the running products that it has a part in. A special factor takes
/// the products in which a sign stands for its line's first of that kind. A later one of the kind
/// then stands for the first.
Tensor sum_of_products(Builder& builder, const Tensor& x, const Scan& forward,
                       const std::function<Tensor(const Tensor&)>& sum_of) {
  const Tensor divisors = divisors_of(builder, x);
  Tensor sums = sum_of(scan(x, forward));
  for (const Tensor& is_special :
       {pointwise(Function::eq, x, 0), pointwise({Function::ne}, {x, x}),
        pointwise(Function::gt, magnitude_of(x), std::numeric_limits<double>::max())}) {
    const Tensor before = scan(is_special, {ReduceMode::sum, forward.axis, true, forward.reverse});
    const Tensor is_first = is_special * pointwise(Function::eq, before, 0);
    sums = select(is_special, sum_of(scan(select(is_first, divisors, x), forward)), sums);
  }
  return sums;
}

/// An element's gradient is the sum of dy * y over its results, divided by the element, in f64.
/// Each factor first gives up the power of two that keeps the running product near 1. A sum whose
/// quotient is in range may need twice that range, so for f64 data it is taken in three units.
Tensor product_gradient(const Scan& forward, Backward& step) {
  constexpr double unit_step = 1200;
  Builder& builder = step.builder;
  const Tensor x = builder.converted(step[Role::x], f64);
  const Tensor logs = binary_logs(divisors_of(builder, x));
  const auto running_sum = [&](const Tensor& values, bool exclusive) {
    return scan(values, {ReduceMode::sum, forward.axis, exclusive, forward.reverse});
  };
  const Tensor shifts =
      nearest_whole(running_sum(logs, true)) - nearest_whole(running_sum(logs, false));
  const Tensor factors = PowerOfTwo(builder, shifts).times(x);
  const Split dy(builder, builder.converted(step.dy, f64));
  const Tensor exponents = dy.exponent - running_sum(shifts, forward.exclusive);
  const auto sums_in = [&](const Tensor& unit) {
    const PowerOfTwo scale(builder, exponents - unit);
    return sum_of_products(builder, factors, forward, [&](const Tensor& y) {
      return sum_over_results(scale.times(dy.significand * y), forward);
    });
  };

  Tensor unit = builder.add_scalar(f64, 0);
  Tensor sums = sums_in(unit);
  if (step.y.type() == f64) {
    const auto is_below = [](const Tensor& values, double limit) {
      return pointwise(Function::lt, magnitude_of(values), limit);
    };
    const Tensor small_unit = builder.add_scalar(f64, -unit_step);
    const Tensor large_unit = builder.add_scalar(f64, unit_step);
    const Tensor small = sums_in(small_unit);
    const Tensor is_small =
        is_below(sums, 0x1p-900) * is_below(small, HUGE_VAL) * pointwise(Function::ne, small, 0);
    const Tensor is_finite = is_below(sums, HUGE_VAL);
    unit = select(is_small, small_unit, select(is_finite, unit, large_unit));
    sums = select(is_small, small, select(is_finite, sums, sums_in(large_unit)));
  }
  const Split total(builder, sums);
  const PowerOfTwo scale(builder, total.exponent + unit + shifts);
  const Tensor dx = scale.times(total.significand / divisors_of(builder, factors));
  return builder.converted(dx, widest_float({step.y.type()}));
}

void differentiate_scan(Backward& step) {
  const auto& forward = step.as<Scan>();
  step.give(Role::x, [&] {
    return forward.mode == ReduceMode::sum ? sum_over_results(step.dy, forward)
                                           : product_gradient(forward, step);
  });
}

Type anchor_type(const Problem& problem) {
  return arithmetic_type(reduced_type(problem.as<Scan>().mode, problem[Role::x].type));
}

/// A long product of other floats would underflow, and one of other integers would soon be 0.
std::optional<ValidValues> valid_factors(const Problem& problem, Role role) {
  if (role != Role::x || problem.as<Scan>().mode != ReduceMode::product) return std::nullopt;
  if (!is_integer(problem[role].type)) return ValidValues{0.99, 1.01};
  return ValidValues{.at = [](std::int64_t, std::uint32_t random) { return random % 4 * 2 + 1; }};
}

}  // namespace

const Definition scan_definition = {.outputs = scan_outputs,
                                    .differentiate = differentiate_scan,
                                    .anchor_type = anchor_type,
                                    .takes_booleans = true,
                                    .sums_integers = true,
                                    .valid_values = valid_factors};

}  // namespace detail

Tensor scan(const Tensor& x, const Scan& options) {
  detail::Builder builder("scan", x);
  Scan operation = options;
  operation.axis = builder.axis_of(x, options.axis);
  return builder.add_operation(operation, {{Role::x, x}});
}

}  // namespace keirin
