// The pointwise functions. docs/operations.md has their mathematics.
#pragma once

#include <keirin/listing.hpp>
#include <keirin/tensor.hpp>
#include <limits>

namespace KEIRIN_API keirin {

enum class Function : std::uint8_t {
  // Of one argument.
  relu,  ///< alpha is the slope below zero.
  elu,   ///< alpha * (exp(x) - 1) below zero.
  tanh,
  logistic,
  exp,
  sqrt,
  log,
  square,
  abs,
  linear,     ///< alpha * x + beta
  pow,        ///< alpha * x ^ beta
  clip,       ///< To alpha..beta. The derivative at beta is 1.
  clip_open,  ///< The same, but the derivative at beta is 0.
  soft_relu,  ///< log(1 + exp(alpha * x)) / alpha
  swish,      ///< x * logistic(alpha * x)
  mish,
  gelu_erf,
  gelu_tanh,
  hardsigmoid,  ///< alpha * x + beta, clipped to 0..1
  hardswish,    ///< x * hardsigmoid(x)
  round,        ///< Ties go to even.
  floor,
  trunc,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  expm1,  ///< exp(x) - 1, which keeps its accuracy near 0.
  log1p,  ///< log(1 + x), likewise.
  erf,
  convert,  ///< Only as a step of an epilogue, where it converts x to the step's type.
  // Of two. Comparisons give booleans.
  add,
  sub,
  mul,
  div,
  min,
  max,
  eq,
  ne,
  lt,
  le,
  gt,
  ge,
  power,  ///< a ^ b
  atan2,  ///< The angle of the point (b, a), in -pi..pi.
  prelu,  ///< a > 0 ? a : a * b
  // Divisions with a whole quotient. On integers, a divisor of 0 gives 0.
  floor_div,
  remainder,  ///< Of floor_div: it has the sign of b.
  trunc_div,  ///< Rounds towards zero.
  fmod,       ///< The remainder of trunc_div: it has the sign of a.
  // Of integers only. A shift by a negative count, or by the width or more, shifts every bit out.
  shift_left,
  shift_right,
  bit_and,
  bit_or,
  bit_xor,
  // Of three.
  select,  ///< a != 0 ? b : c
};
KEIRIN_NAMES(Function, relu, elu, tanh, logistic, exp, sqrt, log, square, abs, linear, pow, clip,
             clip_open, soft_relu, swish, mish, gelu_erf, gelu_tanh, hardsigmoid, hardswish, round,
             floor, trunc, sin, cos, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh, expm1,
             log1p, erf, convert, add, sub, mul, div, min, max, eq, ne, lt, le, gt, ge, power,
             atan2, prelu, floor_div, remainder, trunc_div, fmod, shift_left, shift_right, bit_and,
             bit_or, bit_xor, select);

/// What to compute of a function f of one argument.
enum class Form : std::uint8_t {
  value,       ///< f(x)
  derivative,  ///< f'(x), from x
  /// f'(x), from f(x): for relu, elu, tanh, logistic, exp, sqrt and clip_open.
  derivative_from_result,
};
KEIRIN_NAMES(Form, value, derivative, derivative_from_result);

/// A pointwise function with its parameters. Their defaults give the function that its name
/// usually means. `clip`, `clip_open` and `pow`'s exponent have none, and a graph refuses their
/// NaN.
struct Formula {
  Function function = Function::linear;
  double alpha = defaults_of(function)[0];
  double beta = defaults_of(function)[1];
  Form form = Form::value;

  static constexpr std::array<double, 2> defaults_of(Function function) {
    using enum Function;
    constexpr double none = std::numeric_limits<double>::quiet_NaN();
    if (function == clip || function == clip_open) return {none, none};
    if (function == pow) return {1, none};
    if (function == linear) return {1, -0.0};  // Adding +0 would turn a product of -0 into +0.
    if (function == hardsigmoid || function == hardswish) return {1.0 / 6, 0.5};
    return {function == elu || function == soft_relu || function == swish ? 1.0 : 0.0, 0};
  }
};
KEIRIN_FIELDS(Formula, function, alpha, beta, form);

/// The value of a step of `type`, f32 or f64, before it is rounded to that type. It ignores the
/// arguments that the function does not have. The functions of integers only give NaN.
double evaluate(const Formula& formula, Type type, double a, double b = 0, double c = 0);

int arity_of(Function function);
bool is_comparison(Function function);

std::string_view name_of(Function function);

}  // namespace keirin
