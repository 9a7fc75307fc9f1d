#include "engines/reference/formula.hpp"

#include <numbers>

#include "engines/reference/tolerance.hpp"

namespace keirin::engines::definitions {
namespace {

constexpr double root_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return greater(x, 0) + std::log1p(std::exp(-std::abs(x))); }
double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double gelu_gate(double x) { return sigmoid(2 * root_two_over_pi * (x + gelu_cubic * x * x * x)); }
double clamped(double x, double low, double high) { return lesser(greater(x, low), high); }

double value_of_one(const Formula& formula, double x) {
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
    case Function::sin:
      return std::sin(x);
    case Function::cos:
      return std::cos(x);
    default:
      return std::erf(x);
  }
}

double value_of(const Formula& formula, const Point& point) {
  const auto [x, y, z] = point;
  switch (formula.function) {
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
    case Function::prelu:
      return x > 0 ? x : x * y;
    case Function::select:
      return x != 0 ? y : z;
    default:
      return value_of_one(formula, x);
  }
}

double derivative_from_result(const Formula& formula, double y) {
  switch (formula.function) {
    case Function::relu:
      return y > 0 ? 1 : formula.alpha;
    case Function::elu:
      return y > 0 ? 1 : y + formula.alpha;
    case Function::tanh:
      return 1 - y * y;
    case Function::logistic:
      return y * (1 - y);
    case Function::sqrt:
      return 1 / (2 * y);
    case Function::clip_open:
      return formula.alpha < y && y < formula.beta;
    default:
      return y;  // exp
  }
}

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
      return 0;
    case Function::sin:
      return std::cos(x);
    case Function::cos:
      return -std::sin(x);
    case Function::erf:
      return 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
    default:
      return derivative_from_result(formula, value_of(formula, {x}));
  }
}

}  // namespace

double evaluate(const Formula& formula, const Point& point) {
  if (formula.form == Form::value) return value_of(formula, point);
  if (formula.form == Form::derivative) return derivative_of(formula, point[0]);
  return derivative_from_result(formula, point[0]);
}

double own_error(const Formula& formula, double x, double value) {
  const double size = std::abs(value);
  const double slope = std::abs(formula.alpha);
  const double line = slope * std::abs(x) + std::abs(formula.beta);
  const auto arithmetic = [&](double terms) { return rounded(size + terms).tolerance; };
  const auto approximation = [&](double terms) {
    return rounded(size + terms, 0, approximation_error).tolerance;
  };
  const bool is_derivative = formula.form != Form::value;
  switch (formula.function) {
    case Function::relu:
      return slope == 0 ? 0 : arithmetic(0);
    case Function::linear:
    case Function::hardsigmoid:
      return arithmetic(line);
    case Function::hardswish:
      return arithmetic(is_derivative ? line : line * std::abs(x));
    case Function::sqrt:
    case Function::square:
    case Function::add:
    case Function::sub:
    case Function::mul:
    case Function::div:
    case Function::prelu:
      return arithmetic(0);
    case Function::exp:
    case Function::log:
    case Function::power:
      return approximation(0);
    case Function::tanh:
    case Function::logistic:
      return approximation(is_derivative ? 1 : 0);
    case Function::sin:
    case Function::cos:
    case Function::erf:
      return approximation(1);
    case Function::elu:
      return approximation(x > 0 ? 0 : slope);
    case Function::pow:
      return approximation(x == 0 ? 0 : size * std::abs(formula.beta * std::log(std::abs(x))));
    case Function::soft_relu:
      return approximation(is_derivative ? 1 : 1 / slope);
    case Function::swish:
      // The gate may underflow before x multiplies it.
      return approximation(is_derivative ? 1 + line : size * line) + underflow * std::abs(x);
    case Function::mish:
    case Function::gelu_erf:
    case Function::gelu_tanh:
      return approximation(std::abs(x) + (is_derivative ? 1 : 0));
    default:
      return 0;  // It picks one of its arguments, or a constant.
  }
}

}  // namespace keirin::engines::definitions
