// The pointwise functions and their derivatives, in double.
#include <cmath>
#include <functional>
#include <keirin/formula.hpp>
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

/// A function's arguments and parameters.
struct Point {
  double x;
  double y;
  double z;
  double alpha;
  double beta;

  double line() const { return alpha * x + beta; }
};

using At = const Point&;

double undefined(At /*p*/) { return nan; }
double flat(At /*p*/) { return 0; }
double clipped(At p) { return clamped(p.x, p.alpha, p.beta); }
double relu_slope(At p) { return p.x > 0 ? 1 : p.alpha; }

double mish_slope(At p) {
  const double gate = std::tanh(softplus(p.x));
  return gate + p.x * sigmoid(p.x) * (1 - gate * gate);
}

double gelu_tanh_slope(At p) {
  const double x = p.x;
  const double gate = gelu_gate(x);
  return gate + x * gate * (1 - gate) * 2 * root_two_over_pi * (1 + 3 * gelu_cubic * x * x);
}

struct Rule {
  Function function;
  double (*value)(At) = undefined;
  /// Without one, the derivative comes from the value by way of `from_result`.
  double (*derivative)(At) = nullptr;
  double (*from_result)(At) = undefined;  ///< Its x is the function's value.
};

using enum Function;

constexpr std::array<Rule, detail::Listing<Function>::names.size()> rules = {{
    {relu, [](At p) { return p.x < 0 ? (p.alpha == 0 ? 0 : p.alpha * p.x) : p.x; }, relu_slope,
     relu_slope},
    {elu, [](At p) { return p.x > 0 ? p.x : p.alpha * std::expm1(p.x); },
     [](At p) { return p.x > 0 ? 1 : p.alpha * std::exp(p.x); },
     [](At p) { return p.x > 0 ? 1 : p.x + p.alpha; }},
    {tanh, [](At p) { return std::tanh(p.x); }, nullptr, [](At p) { return 1 - p.x * p.x; }},
    {logistic, [](At p) { return sigmoid(p.x); }, nullptr, [](At p) { return p.x * (1 - p.x); }},
    {exp, [](At p) { return std::exp(p.x); }, nullptr, [](At p) { return p.x; }},
    {sqrt, [](At p) { return std::sqrt(p.x); }, nullptr, [](At p) { return 1 / (2 * p.x); }},
    {log, [](At p) { return std::log(p.x); }, [](At p) { return 1 / p.x; }},
    {square, [](At p) { return p.x * p.x; }, [](At p) { return 2 * p.x; }},
    {abs, [](At p) { return std::abs(p.x); }, [](At p) -> double { return (p.x > 0) - (p.x < 0); }},
    {linear, [](At p) { return p.line(); }, [](At p) { return p.alpha; }},
    {pow, [](At p) { return p.alpha * std::pow(p.x, p.beta); },
     [](At p) { return p.beta == 0 ? 0 : p.alpha * p.beta * std::pow(p.x, p.beta - 1); }},
    {clip, clipped, [](At p) -> double { return p.alpha < p.x && p.x <= p.beta; }},
    {clip_open, clipped, nullptr, [](At p) -> double { return p.alpha < p.x && p.x < p.beta; }},
    {soft_relu, [](At p) { return softplus(p.alpha * p.x) / p.alpha; },
     [](At p) { return sigmoid(p.alpha * p.x); }},
    {swish, [](At p) { return p.x * sigmoid(p.alpha * p.x); },
     [](At p) { return sigmoid(p.alpha * p.x) * (1 + p.alpha * p.x * sigmoid(-p.alpha * p.x)); }},
    {mish, [](At p) { return p.x * std::tanh(softplus(p.x)); }, mish_slope},
    {gelu_erf, [](At p) { return p.x * normal_cdf(p.x); },
     [](At p) { return normal_cdf(p.x) + p.x * std::exp(-p.x * p.x / 2) * root_two_over_pi / 2; }},
    {gelu_tanh, [](At p) { return p.x * gelu_gate(p.x); }, gelu_tanh_slope},
    {hardsigmoid, [](At p) { return clamped(p.line(), 0, 1); },
     [](At p) { return 0 < p.line() && p.line() < 1 ? p.alpha : 0; }},
    {hardswish, [](At p) { return p.x * clamped(p.line(), 0, 1); },
     [](At p) { return p.line() <= 0 ? 0 : (p.line() >= 1 ? 1 : p.line() + p.alpha * p.x); }},
    {round, [](At p) { return std::rint(p.x); }, flat},
    {floor, [](At p) { return std::floor(p.x); }, flat},
    {trunc, [](At p) { return std::trunc(p.x); }, flat},
    {sin, [](At p) { return std::sin(p.x); }, [](At p) { return std::cos(p.x); }},
    {cos, [](At p) { return std::cos(p.x); }, [](At p) { return -std::sin(p.x); }},
    {tan, [](At p) { return std::tan(p.x); },
     [](At p) { return 1 + std::tan(p.x) * std::tan(p.x); }},
    {asin, [](At p) { return std::asin(p.x); },
     [](At p) { return 1 / std::sqrt((1 - p.x) * (1 + p.x)); }},
    {acos, [](At p) { return std::acos(p.x); },
     [](At p) { return -1 / std::sqrt((1 - p.x) * (1 + p.x)); }},
    {atan, [](At p) { return std::atan(p.x); }, [](At p) { return 1 / (1 + p.x * p.x); }},
    {sinh, [](At p) { return std::sinh(p.x); }, [](At p) { return std::cosh(p.x); }},
    {cosh, [](At p) { return std::cosh(p.x); }, [](At p) { return std::sinh(p.x); }},
    {asinh, [](At p) { return std::asinh(p.x); }, [](At p) { return 1 / std::hypot(1.0, p.x); }},
    {acosh, [](At p) { return std::acosh(p.x); },
     [](At p) { return 1 / (std::sqrt(p.x - 1) * std::sqrt(p.x + 1)); }},
    {atanh, [](At p) { return std::atanh(p.x); }, [](At p) { return 1 / ((1 - p.x) * (1 + p.x)); }},
    {expm1, [](At p) { return std::expm1(p.x); }, [](At p) { return std::exp(p.x); }},
    {log1p, [](At p) { return std::log1p(p.x); }, [](At p) { return 1 / (1 + p.x); }},
    {erf, [](At p) { return std::erf(p.x); },
     [](At p) { return 2 * std::numbers::inv_sqrtpi * std::exp(-p.x * p.x); }},
    {convert, [](At p) { return p.x; }, [](At /*p*/) { return 1.0; }},
    {add, [](At p) { return p.x + p.y; }},
    {sub, [](At p) { return p.x - p.y; }},
    {mul, [](At p) { return p.x * p.y; }},
    {div, [](At p) { return p.x / p.y; }},
    {min, [](At p) { return lesser(p.x, p.y); }},
    {max, [](At p) { return greater(p.x, p.y); }},
    {eq, [](At p) -> double { return p.x == p.y; }},
    {ne, [](At p) -> double { return p.x != p.y; }},
    {lt, [](At p) -> double { return p.x < p.y; }},
    {le, [](At p) -> double { return p.x <= p.y; }},
    {gt, [](At p) -> double { return p.x > p.y; }},
    {ge, [](At p) -> double { return p.x >= p.y; }},
    {power, [](At p) { return std::pow(p.x, p.y); }},
    {atan2, [](At p) { return std::atan2(p.x, p.y); }},
    {prelu, [](At p) { return p.x > 0 ? p.x : p.x * p.y; }},
    {floor_div, [](At p) { return floor_quotient(p.x, p.y); }},
    {remainder, [](At p) { return floor_remainder(p.x, p.y); }},
    {trunc_div},
    {fmod, [](At p) { return std::fmod(p.x, p.y); }},
    {shift_left},
    {shift_right},
    {bit_and},
    {bit_or},
    {bit_xor},
    {select, [](At p) { return p.x != 0 ? p.y : p.z; }},
}};

// A rule that is missing, repeated or out of place breaks the ascent.
static_assert(std::ranges::adjacent_find(rules, std::ranges::greater_equal(), &Rule::function) ==
              rules.end());

}  // namespace

double evaluate(const Formula& formula, Type type, double a, double b, double c) {
  if (formula.function == Function::floor_div && type == f32) {
    return floor_quotient(static_cast<float>(a), static_cast<float>(b));
  }
  const Rule& rule = rules[static_cast<std::size_t>(formula.function)];
  Point point = {a, b, c, formula.alpha, formula.beta};
  if (formula.form == Form::value) return rule.value(point);
  if (formula.form == Form::derivative) {
    if (rule.derivative != nullptr) return rule.derivative(point);
    point.x = rule.value(point);
  }
  return rule.from_result(point);
}

}  // namespace keirin
