// Pointwise functions.
#include <cmath>

#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

void check_formula(const Builder& builder, const Formula& formula, std::size_t arguments) {
  const std::string_view name = name_of(formula.function);
  const std::size_t arity = arity_of(formula.function);
  if (arguments != arity) builder.fail("{} takes {} arguments, got {}", name, arity, arguments);
  if (formula.form != Form::value && arity > 1) {
    builder.fail("{} has several arguments, and so no derivative form", name);
  }
  if (formula.form == Form::derivative_from_result &&
      !has_derivative_from_result(formula.function)) {
    builder.fail("the derivative of {} does not follow from its result", name);
  }
  const auto [alpha, beta] = Formula::defaults_of(formula.function);
  if (std::isnan(alpha) && std::isnan(formula.alpha)) builder.fail("{} needs an alpha", name);
  if (std::isnan(beta) && std::isnan(formula.beta)) builder.fail("{} needs a beta", name);
}

/// Compares a u64 with a signed integer, either way round. Their common type would round them.
Tensor compare_across_signs(Builder& builder, Function function, const Tensor& a, const Tensor& b) {
  const bool is_a_signed = b.type() == u64;
  const Tensor& signed_one = is_a_signed ? a : b;
  const Tensor unless_negative =
      builder.add_formula({function}, {builder.converted(a, u64), builder.converted(b, u64)});
  const bool if_negative =
      evaluate({function}, f64, is_a_signed ? -1 : 0, is_a_signed ? 0 : -1) != 0;
  const Tensor sign_test = pointwise(if_negative ? Function::lt : Function::ge, signed_one, 0);
  return builder.add_formula({if_negative ? Function::bit_or : Function::bit_and},
                             {unless_negative, sign_test});
}

/// Engines have few functions of integers, and the others whose results are whole are made of them.
OptionalTensor of_integers(Builder& builder, const Formula& formula,
                           const std::vector<Tensor>& arguments) {
  const Function function = formula.function;
  const Tensor& x = arguments[0];
  const Type type = x.type();
  const auto apply = [&](Function other, const Tensor& a, const Tensor& b) {
    return builder.add_formula({other}, {a, b});
  };
  const auto number = [&](double value) { return builder.add_scalar(type, value); };
  if (function == Function::round || function == Function::floor || function == Function::trunc) {
    return x;
  }
  if (function == Function::abs) {
    return lowest_of(type) == 0 ? x : apply(Function::max, x, apply(Function::sub, number(0), x));
  }
  if (is_comparison(function) && !is_integer(common_type({type, arguments[1].type()}))) {
    return compare_across_signs(builder, function, x, arguments[1]);
  }
  if (function == Function::square) return apply(Function::mul, x, x);
  if (function == Function::relu && formula.alpha == 0) return apply(Function::max, x, number(0));
  if (function == Function::prelu) {
    return builder.add_formula({Function::select}, {apply(Function::gt, x, number(0)), x,
                                                    apply(Function::mul, x, arguments[1])});
  }
  const auto [low, high] = std::pair(formula.alpha, formula.beta);
  const bool clips = function == Function::clip || function == Function::clip_open;
  if (clips && low == std::floor(low) && high == std::floor(high) && low <= highest_of(type) &&
      high >= lowest_of(type)) {
    return apply(Function::min, apply(Function::max, x, number(low)), number(high));
  }
  return std::nullopt;
}

/// `type`, if given, is the result's.
Tensor add_function(Builder& builder, const Formula& formula, const std::vector<Tensor>& arguments,
                    std::optional<Type> type = {}) {
  check_formula(builder, formula, arguments.size());
  if (formula.function == Function::convert) builder.fail("needs a type, so call convert()");
  if (!std::ranges::all_of(arguments, is_integer, &Tensor::type)) {
    if (formula.function == Function::trunc_div) {
      return builder.add_formula({Function::trunc},
                                 {builder.add_formula({Function::div}, arguments, type)});
    }
  } else if (formula.form == Form::value) {
    if (const OptionalTensor spelt = of_integers(builder, formula, arguments)) return *spelt;
  }
  return builder.add_formula(formula, arguments, type);
}

Tensor add_function_with_number(Function function, const Tensor& x, Number number, bool x_first) {
  Builder builder(name_of(function), x);
  const auto* large = std::get_if<std::uint64_t>(&number);
  if (large && *large <= INT64_MAX) {
    return add_function_with_number(function, x, static_cast<std::int64_t>(*large), x_first);
  }
  const auto* whole = std::get_if<std::int64_t>(&number);
  const bool in_integers = (whole || large) && is_integer(x.type()) && function != Function::div &&
                           function != Function::atan2;
  Type type = in_integers ? common_type({x.type()}) : arithmetic_type(float_type(x.type()));
  const bool is_logic = function >= Function::bit_and && whole && (*whole == 0 || *whole == 1);
  if (type == boolean && !is_logic) type = s32;
  if (is_comparison(function) && !is_integer(x.type())) type = float_type(x.type());
  if (in_integers && large) {
    if (type != u64 && !is_comparison(function)) {
      builder.fail("{} does not fit in {}", *large, name_of(type));
    }
    type = u64;
  } else if (in_integers && type != s64 &&
             (*whole < lowest_of(type) || *whole > highest_of(type))) {
    if (!is_comparison(function)) builder.fail("{} does not fit in {}", *whole, name_of(type));
    type = s64;
  }
  const Tensor scalar = builder.add_scalar(type, number);
  const bool keeps_float = !in_integers && !is_comparison(function);
  return add_function(builder, {function}, {x_first ? x : scalar, x_first ? scalar : x},
                      keeps_float ? std::optional(float_type(x.type())) : std::nullopt);
}

/// On booleans, the bitwise functions are ones that every engine has.
Function logical(Function function) {
  if (function == Function::bit_and) return Function::min;
  if (function == Function::bit_or) return Function::max;
  return function == Function::bit_xor ? Function::ne : function;
}

Outputs pointwise_outputs(Call& call) {
  const Tensor x = call[Role::x];
  return {{Role::result, x.type(), x.shape()}};
}

}  // namespace

bool has_derivative_from_result(Function function) {
  using enum Function;
  constexpr std::array functions = {relu, elu, tanh, logistic, exp, sqrt, clip_open};
  return std::ranges::find(functions, function) != functions.end();
}

const Definition pointwise_definition = {.outputs = pointwise_outputs, .anchor_type = picked_type};

Tensor Builder::add_formula(const Formula& formula, std::vector<Tensor> arguments,
                            std::optional<Type> type) {
  check_formula(*this, formula, arguments.size());
  const bool has_condition = formula.function == Function::select;
  const std::span values = std::span(arguments).subspan(has_condition ? 1 : 0);
  const std::array types = {values.front().type(), values.back().type()};
  const Type result = type.value_or(result_type(formula, types));
  const Type computed = is_comparison(formula.function) ? common_type(types) : result;
  if (is_integer(computed) && !has_integer_step(formula.function)) {
    fail("no step computes {} in {}", name_of(formula.function), name_of(computed));
  }
  if (!is_integer(computed) && !has_float_step(formula.function)) {
    if (std::ranges::all_of(types, is_integer)) {
      fail("no integer type holds both {} and {}", name_of(types[0]), name_of(types[1]));
    }
    fail("needs integers or booleans, got {}", name_of(computed));
  }
  const Type step = arithmetic_type(computed);
  for (Tensor& value : values) {
    if (step == f32 && !is_taken_as_it_is(value.type(), f32)) value = converted(value, f32);
  }
  if (has_condition && !is_taken_as_it_is(arguments[0].type(), step)) {
    arguments[0] = converted(arguments[0], boolean);
  }

  const int rank = std::ranges::max(arguments, {}, &Tensor::rank).rank();
  std::array<Input, 3> inputs{};
  Shape dims = Shape::filled(rank, 1);
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const Tensor argument = with_rank(arguments[position], rank);
    const std::optional<Shape> joint = broadcast_dims(dims, argument.shape());
    if (!joint) {
      fail("{} does not broadcast with {}", describe(argument),
           position == 1 ? describe(arguments[0]) : to_string(dims));
    }
    dims = *joint;
    inputs[position] = {Role::x, argument};
  }
  Formula node = formula;
  if (computed == boolean) node.function = logical(node.function);
  return add_node(node, inputs, std::array{Output{Role::result, result, dims}});
}

}  // namespace detail

using detail::Builder;

Tensor pointwise(const Formula& formula, const std::vector<Tensor>& arguments) {
  if (arguments.empty()) fail("{}: got no arguments", name_of(formula.function));
  Builder builder(name_of(formula.function), arguments[0]);
  return detail::add_function(builder, formula, arguments);
}

Tensor pointwise(Function function, const Tensor& a, Number b) {
  return detail::add_function_with_number(function, a, b, /*x_first=*/true);
}

Tensor pointwise(Function function, Number a, const Tensor& b) {
  return detail::add_function_with_number(function, b, a, /*x_first=*/false);
}

Tensor bit_not(const Tensor& x) {
  Builder builder("bit_not", x);
  const double all_bits = lowest_of(x.type()) == 0 ? HUGE_VAL : -1;  // Infinity saturates.
  return builder.add_formula({Function::bit_xor}, {x, builder.add_scalar(x.type(), all_bits)});
}

Tensor relu(const Tensor& x) { return pointwise({Function::relu}, {x}); }
Tensor gelu(const Tensor& x) { return pointwise({Function::gelu_erf}, {x}); }

Tensor linear(const Tensor& x, double factor, double offset) {
  return pointwise({Function::linear, factor, offset}, {x});
}

Tensor select(const Tensor& condition, const Tensor& yes, const Tensor& no) {
  return pointwise({Function::select}, {condition, yes, no});
}

Tensor operator+(const Tensor& a, const Tensor& b) { return pointwise({Function::add}, {a, b}); }
Tensor operator-(const Tensor& a, const Tensor& b) { return pointwise({Function::sub}, {a, b}); }
Tensor operator*(const Tensor& a, const Tensor& b) { return pointwise({Function::mul}, {a, b}); }
Tensor operator/(const Tensor& a, const Tensor& b) { return pointwise({Function::div}, {a, b}); }

}  // namespace keirin
