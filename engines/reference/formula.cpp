#include "engines/reference/formula.hpp"

#include "engines/reference/tolerance.hpp"

namespace keirin::engines::definitions {
namespace {

std::uint64_t integer_power(std::int64_t base, std::int64_t exponent) {
  std::uint64_t power = 1;
  for (int bit = 63; bit >= 0; --bit) {
    power *= power;
    if ((exponent >> bit & 1) != 0) power *= base;
  }
  return power;
}

/// The quotient and the remainder. Only a divisor of -1 can make the quotient wrap.
std::pair<std::uint64_t, std::int64_t> divided(std::int64_t a, std::int64_t b, bool floors) {
  if (b == 0) return {};
  if (b == -1) return {-static_cast<std::uint64_t>(a), 0};
  const bool overshoots = floors && a % b != 0 && (a < 0) != (b < 0);
  return overshoots ? std::pair(a / b - 1, a % b + b) : std::pair(a / b, a % b);
}

// NOLINTNEXTLINE(readability-function-size): a case for each function, so that none is forgotten.
std::uint64_t bits_of_result(Function function, std::int64_t a, std::int64_t b, std::int64_t c) {
  const std::uint64_t bits = a;
  const bool shifts_all_out = b < 0 || b >= 64;
  switch (function) {
    case Function::convert:
      return bits;
    case Function::add:
      return bits + b;
    case Function::sub:
      return bits - b;
    case Function::mul:
      return bits * b;
    case Function::min:
      return std::min(a, b);
    case Function::max:
      return std::max(a, b);
    case Function::eq:
      return a == b;
    case Function::ne:
      return a != b;
    case Function::lt:
      return a < b;
    case Function::le:
      return a <= b;
    case Function::gt:
      return a > b;
    case Function::ge:
      return a >= b;
    case Function::power:
      return b < 0 && a != 1 && a != -1 ? 0 : integer_power(a, b);
    case Function::floor_div:
    case Function::trunc_div:
      return divided(a, b, function == Function::floor_div).first;
    case Function::remainder:
    case Function::fmod:
      return divided(a, b, function == Function::remainder).second;
    case Function::shift_left:
      return shifts_all_out ? 0 : bits << b;
    case Function::shift_right:
      return a >> (shifts_all_out ? 63 : b);
    case Function::bit_and:
      return a & b;
    case Function::bit_or:
      return a | b;
    case Function::bit_xor:
      return a ^ b;
    case Function::select:
      return a != 0 ? b : c;
    case Function::relu:
    case Function::elu:
    case Function::tanh:
    case Function::logistic:
    case Function::exp:
    case Function::sqrt:
    case Function::log:
    case Function::expm1:
    case Function::log1p:
    case Function::square:
    case Function::abs:
    case Function::linear:
    case Function::pow:
    case Function::clip:
    case Function::clip_open:
    case Function::soft_relu:
    case Function::swish:
    case Function::mish:
    case Function::gelu_erf:
    case Function::gelu_tanh:
    case Function::hardsigmoid:
    case Function::hardswish:
    case Function::round:
    case Function::floor:
    case Function::trunc:
    case Function::sin:
    case Function::cos:
    case Function::tan:
    case Function::asin:
    case Function::acos:
    case Function::atan:
    case Function::sinh:
    case Function::cosh:
    case Function::asinh:
    case Function::acosh:
    case Function::atanh:
    case Function::erf:
    case Function::div:
    case Function::atan2:
    case Function::prelu:
      break;  // No step of integers has these.
  }
  return 0;
}

/// The same for u64, whose values from 2^63 on look negative.
std::uint64_t bits_of_u64(Function function, std::uint64_t a, std::uint64_t b, std::uint64_t c) {
  using enum Function;
  const auto as_signed = [=](std::uint64_t first, std::uint64_t second) {
    return bits_of_result(function, first, second, c);
  };
  if (is_comparison(function)) return as_signed(a > b ? 1 : 0, b > a ? 1 : 0);
  if (function == min) return std::min(a, b);
  if (function == max) return std::max(a, b);
  if (function == power) return integer_power(a, b);
  if (function == floor_div || function == trunc_div) return b == 0 ? 0 : a / b;
  if (function == remainder || function == fmod) return b == 0 ? 0 : a % b;
  if (function == shift_right) return b < 64 ? a >> b : 0;
  return as_signed(a, b);
}

}  // namespace

std::int64_t wrapped(std::uint64_t bits, Type type) {
  if (type == boolean) return bits != 0;
  const int surplus = 64 - bits_of(type);
  if (lowest_of(type) == 0) return static_cast<std::int64_t>(bits << surplus >> surplus);
  return static_cast<std::int64_t>(bits << surplus) >> surplus;
}

std::int64_t evaluate_integers(Function function, Type type, std::int64_t a, std::int64_t b,
                               std::int64_t c) {
  return wrapped(type == u64 ? bits_of_u64(function, a, b, c) : bits_of_result(function, a, b, c),
                 type);
}

bool is_correctly_rounded(const Formula& formula) {
  using enum Function;
  if (formula.form != Form::value) return false;
  // Otherwise its product may or may not be rounded.
  if (formula.function == linear) return formula.beta == 0 || std::abs(formula.alpha) == 1;
  constexpr std::array functions = {relu, sqrt, square, add, sub, mul, div, prelu, remainder, fmod};
  return std::ranges::count(functions, formula.function) != 0;
}

// NOLINTNEXTLINE(readability-function-size): a case for each function, so that none is forgotten.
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
    case Function::floor_div:
    case Function::remainder:
    case Function::fmod:
      return arithmetic(0);
    case Function::exp:
    case Function::log:
    case Function::expm1:
    case Function::log1p:
    case Function::power:
    case Function::tan:
    case Function::asin:
    case Function::acos:
    case Function::atan:
    case Function::sinh:
    case Function::cosh:
    case Function::asinh:
    case Function::acosh:
    case Function::atanh:
    case Function::atan2:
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
    case Function::abs:
    case Function::clip:
    case Function::clip_open:
    case Function::round:
    case Function::floor:
    case Function::trunc:
    case Function::convert:
    case Function::min:
    case Function::max:
    case Function::eq:
    case Function::ne:
    case Function::lt:
    case Function::le:
    case Function::gt:
    case Function::ge:
    case Function::trunc_div:
    case Function::shift_left:
    case Function::shift_right:
    case Function::bit_and:
    case Function::bit_or:
    case Function::bit_xor:
    case Function::select:
      break;
  }
  return 0;  // It is exact.
}

}  // namespace keirin::engines::definitions
