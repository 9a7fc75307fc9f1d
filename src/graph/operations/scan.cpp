// Running sums and products along an axis.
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

/// An element's gradient is the sum of dy * y over its results, divided by the element. A special
/// factor takes that sum from the products in which a sign stands for its line's first of that
/// kind. A later one of the kind then stands for the first. In f64, few products underflow.
Tensor product_gradient(const Scan& forward, Backward& step) {
  const Tensor x = step.builder.converted(step[Role::x], f64);
  const Tensor divisors = divisors_of(step.builder, x);
  const auto sum_with = [&](const Tensor& values) {
    return sum_over_results(step.dy * scan(values, forward), forward);
  };
  Tensor sums = sum_with(x);
  for (const Tensor& is_special : {pointwise(Function::eq, x, 0), pointwise({Function::ne}, {x, x}),
                                   pointwise(Function::gt, pointwise({Function::abs}, {x}),
                                             std::numeric_limits<double>::max())}) {
    const Tensor before = scan(is_special, {ReduceMode::sum, forward.axis, true, forward.reverse});
    const Tensor is_first = is_special * pointwise(Function::eq, before, 0);
    sums = select(is_special, sum_with(select(is_first, divisors, x)), sums);
  }
  return step.builder.converted(sums / divisors, widest_float({step.y.type()}));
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
