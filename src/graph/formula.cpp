// The pointwise functions and their derivatives, in double.
#include <cmath>
#include <keirin/operation.hpp>
#include <numbers>

namespace keirin {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double root_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715;

// A NaN wins, and a tie goes to the first.
double lesser(double a, double b) { return b < a || std::isnan(b) ? b : a; }
double greater(double a, double b) { return b > a || std::isnan(b) ? b : a; }

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return greater(x, 0) + std::log1p(std::exp(-std::abs(x))); }
double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double gelu_gate(double x) { return sigmoid(2 * root_two_over_pi * (x + gelu_cubic * x * x * x)); }
double clamped(double x, double low, double high) { return lesser(greater(x, low), high); }

double floor_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/// From the exact remainder, since a / b may round up to the next whole number. It rounds to `Real`
/// where NumPy's and PyTorch's do, which shows in an f32 quotient of over 2^23.
template <class Real>
Real floor_quotient(Real a, Real b) {
  if (b == 0) return a / b;
  const Real rest = std::fmod(a, b);
  const Real quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (quotient == 0) return std::copysign(Real{0}, a / b);
  return std::floor(quotient) + (quotient - std::floor(quotient) > 0.5 ? 1 : 0);
}

// NOLINTNEXTLINE(readability-function-size): a case for each function, so that none is forgotten.
double value_of(const Formula& formula, double x, double y, double z) {
  const double alpha = formula.alpha;
  const double beta = formula.beta;
  switch (formula.function) {
    case Function::relu:
      return x < 0 ? (alpha == 0 ? 0 : alpha * x) : x;
    case Function::elu:
      return x > 0 ? x : alpha * std::expm1(x);
    case Function::tanh:
      return std::tanh(x);
    case Function::logistic:
      return sigmoid(x);
    case Function::exp:
      return std::exp(x);
    case Function::sqrt:
      return std::sqrt(x);
    case Function::log:
      return std::log(x);
    case Function::square:
      return x * x;
    case Function::abs:
      return std::abs(x);
    case Function::linear:
      return alpha * x + beta;
    case Function::pow:
      return alpha * std::pow(x, beta);
    case Function::clip:
    case Function::clip_open:
      return clamped(x, alpha, beta);
    case Function::soft_relu:
      return softplus(alpha * x) / alpha;
    case Function::swish:
      return x * sigmoid(alpha * x);
    case Function::mish:
      return x * std::tanh(softplus(x));
    case Function::gelu_erf:
      return x * normal_cdf(x);
    case Function::gelu_tanh:
      return x * gelu_gate(x);
    case Function::hardsigmoid:
      return clamped(alpha * x + beta, 0, 1);
    case Function::hardswish:
      return x * clamped(alpha * x + beta, 0, 1);
    case Function::round:
      return std::rint(x);
    case Function::floor:
      return std::floor(x);
    case Function::trunc:
      return std::trunc(x);
    case Function::sin:
      return std::sin(x);
    case Function::cos:
      return std::cos(x);
    case Function::tan:
      return std::tan(x);
    case Function::asin:
      return std::asin(x);
    case Function::acos:
      return std::acos(x);
    case Function::atan:
      return std::atan(x);
    case Function::sinh:
      return std::sinh(x);
    case Function::cosh:
      return std::cosh(x);
    case Function::asinh:
      return std::asinh(x);
    case Function::acosh:
      return std::acosh(x);
    case Function::atanh:
      return std::atanh(x);
    case Function::erf:
      return std::erf(x);
    case Function::convert:
      return x;
    case Function::add:
      return x + y;
    case Function::sub:
      return x - y;
    case Function::mul:
      return x * y;
    case Function::div:
      return x / y;
    case Function::min:
      return lesser(x, y);
    case Function::max:
      return greater(x, y);
    case Function::eq:
      return x == y;
    case Function::ne:
      return x != y;
    case Function::lt:
      return x < y;
    case Function::le:
      return x <= y;
    case Function::gt:
      return x > y;
    case Function::ge:
      return x >= y;
    case Function::power:
      return std::pow(x, y);
    case Function::atan2:
      return std::atan2(x, y);
    case Function::prelu:
      return x > 0 ? x : x * y;
    case Function::floor_div:
      return floor_quotient(x, y);
    case Function::remainder:
      return floor_remainder(x, y);
    case Function::fmod:
      return std::fmod(x, y);
    case Function::select:
      return x != 0 ? y : z;
    case Function::trunc_div:
    case Function::shift_left:
    case Function::shift_right:
    case Function::bit_and:
    case Function::bit_or:
    case Function::bit_xor:
      break;
  }
  return nan;
}

double derivative_from_result(const Formula& formula, double y) {
  const Function function = formula.function;
  if (function == Function::relu) return y > 0 ? 1 : formula.alpha;
  if (function == Function::elu) return y > 0 ? 1 : y + formula.alpha;
  if (function == Function::tanh) return 1 - y * y;
  if (function == Function::logistic) return y * (1 - y);
  if (function == Function::exp) return y;
  if (function == Function::sqrt) return 1 / (2 * y);
  return function == Function::clip_open ? formula.alpha < y && y < formula.beta : nan;
}

// NOLINTNEXTLINE(readability-function-size): likewise.
double derivative_of(const Formula& formula, double x) {
  const double alpha = formula.alpha;
  const double beta = formula.beta;
  const double line = alpha * x + beta;
  switch (formula.function) {
    case Function::relu:
      return x > 0 ? 1 : alpha;
    case Function::elu:
      return x > 0 ? 1 : alpha * std::exp(x);
    case Function::log:
      return 1 / x;
    case Function::square:
      return 2 * x;
    case Function::abs:
      return (x > 0) - (x < 0);
    case Function::linear:
      return alpha;
    case Function::pow:
      return beta == 0 ? 0 : alpha * beta * std::pow(x, beta - 1);
    case Function::clip:
      return alpha < x && x <= beta;
    case Function::soft_relu:
      return sigmoid(alpha * x);
    case Function::swish:
      return sigmoid(alpha * x) * (1 + alpha * x * sigmoid(-alpha * x));
    case Function::mish: {
      const double gate = std::tanh(softplus(x));
      return gate + x * sigmoid(x) * (1 - gate * gate);
    }
    case Function::gelu_erf:
      return normal_cdf(x) + x * std::exp(-x * x / 2) * root_two_over_pi / 2;
    case Function::gelu_tanh: {
      const double gate = gelu_gate(x);
      return gate + x * gate * (1 - gate) * 2 * root_two_over_pi * (1 + 3 * gelu_cubic * x * x);
    }
    case Function::hardsigmoid:
      return 0 < line && line < 1 ? alpha : 0;
    case Function::hardswish:
      return line <= 0 ? 0 : line >= 1 ? 1 : line + alpha * x;
    case Function::round:
    case Function::floor:
    case Function::trunc:
      return 0;
    case Function::sin:
      return std::cos(x);
    case Function::cos:
      return -std::sin(x);
    case Function::tan:
      return 1 + std::tan(x) * std::tan(x);
    case Function::asin:
      return 1 / std::sqrt((1 - x) * (1 + x));
    case Function::acos:
      return -1 / std::sqrt((1 - x) * (1 + x));
    case Function::atan:
      return 1 / (1 + x * x);
    case Function::sinh:
      return std::cosh(x);
    case Function::cosh:
      return std::sinh(x);
    case Function::asinh:
      return 1 / std::hypot(1.0, x);
    case Function::acosh:
      return 1 / (std::sqrt(x - 1) * std::sqrt(x + 1));
    case Function::atanh:
      return 1 / ((1 - x) * (1 + x));
    case Function::erf:
      return 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
    case Function::convert:
      return 1;
    case Function::tanh:
    case Function::logistic:
    case Function::exp:
    case Function::sqrt:
    case Function::clip_open:
      return derivative_from_result(formula, value_of(formula, x, 0, 0));
    case Function::add:
    case Function::sub:
    case Function::mul:
    case Function::div:
    case Function::min:
    case Function::max:
    case Function::eq:
    case Function::ne:
    case Function::lt:
    case Function::le:
    case Function::gt:
    case Function::ge:
    case Function::power:
    case Function::atan2:
    case Function::prelu:
    case Function::floor_div:
    case Function::remainder:
    case Function::trunc_div:
    case Function::fmod:
    case Function::shift_left:
    case Function::shift_right:
    case Function::bit_and:
    case Function::bit_or:
    case Function::bit_xor:
    case Function::select:
      break;
  }
  return nan;
}

}  // namespace

double evaluate(const Formula& formula, Type type, double a, double b, double c) {
  if (formula.function == Function::floor_div && type == f32) {
    return floor_quotient(static_cast<float>(a), static_cast<float>(b));
  }
  if (formula.form == Form::value) return value_of(formula, a, b, c);
  if (formula.form == Form::derivative) return derivative_of(formula, a);
  return derivative_from_result(formula, a);
}

}  // namespace keirin
