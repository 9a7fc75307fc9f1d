// The pointwise functions, their derivatives, and how an error passes through a chain of them.
#include <numbers>

#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
namespace {

using Point = std::array<double, 3>;

constexpr double root_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return greater(x, 0) + std::log1p(std::exp(-std::abs(x))); }
double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double gelu_gate(double x) { return sigmoid(2 * root_two_over_pi * (x + gelu_cubic * x * x * x)); }
double clamped(double x, double low, double high) { return lesser(greater(x, low), high); }

double value_of(const Formula& formula, const Point& point) {
  const auto [x, y, z] = point;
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
    case Function::erf:
      return std::erf(x);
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
    case Function::prelu:
      return x > 0 ? x : x * y;
    case Function::select:
      break;
  }
  return x != 0 ? y : z;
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
      return 0;
    case Function::erf:
      return 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
    default:
      return derivative_from_result(formula, value_of(formula, {x}));
  }
}

double evaluate(const Formula& formula, const Point& point) {
  if (formula.form == Form::value) return value_of(formula, point);
  if (formula.form == Form::derivative) return derivative_of(formula, point[0]);
  return derivative_from_result(formula, point[0]);
}

/// The error that a good f32 implementation adds to `value`. Where its terms cancel, as in
/// 1 + tanh(x), that error is relative to the terms.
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
      return approximation(0);
    case Function::tanh:
    case Function::logistic:
      return approximation(is_derivative ? 1 : 0);
    case Function::erf:
      return approximation(1);
    case Function::elu:
      return approximation(x > 0 ? 0 : slope);
    case Function::pow:
      return approximation(x == 0 ? 0 : size * std::abs(formula.beta * std::log(std::abs(x))));
    case Function::soft_relu:
      return approximation(is_derivative ? 1 : 1 / slope);
    case Function::swish:
      return approximation(is_derivative ? 1 + line : size * line);
    case Function::mish:
    case Function::gelu_erf:
    case Function::gelu_tanh:
      return approximation(std::abs(x) + (is_derivative ? 1 : 0));
    default:
      return 0;  // It picks one of its arguments, or a constant.
  }
}

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? infinity : std::abs(a - b);
}

class Epilogue {
 public:
  Epilogue(Element anchor, const Inputs& inputs)
      : anchor_(std::move(anchor)), steps_(inputs.problem.epilogue) {
    for (int slot = 0; slot < std::ssize(inputs.problem.operands); ++slot) {
      operands_.push_back(inputs.in_slot(slot));
      in_f32_ = in_f32_ && inputs.problem.operands[slot].spec.type != f64;
    }
    for (EpilogueStep& step : steps_) {
      step.formula.alpha = parameter(step.formula.alpha);
      step.formula.beta = parameter(step.formula.beta);
    }
  }

  Expected operator()(const Dims& index) const {
    const Expected anchor = held(anchor_(index));
    std::array<Expected, max_epilogue_steps> values;
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      const Formula& formula = steps_[step].formula;
      std::array<Expected, 3> arguments;
      for (int position = arity_of(formula.function) - 1; position >= 0; --position) {
        const auto [source, which] = steps_[step].arguments[position];
        arguments[position] = source == Value::Source::anchor ? anchor
                              : source == Value::Source::step ? values[which]
                                                              : held({operands_[which](index)});
      }
      values[step] = apply_step(formula, arguments);
    }
    return steps_.empty() ? anchor : values[steps_.size() - 1];
  }

 private:
  double narrowed(double value) const { return in_f32_ ? static_cast<float>(value) : value; }

  /// As `narrowed`, but GCC 12 drops a pair of those once it has made a vector of them.
  double parameter(double value) const {
    const volatile float narrow = static_cast<float>(value);
    return in_f32_ ? narrow : value;
  }

  /// Keeps double's precision, but overflows where f32 does.
  double in_range(double value) const {
    return std::isinf(narrowed(value)) ? narrowed(value) : value;
  }

  /// Allows for the rounding of a value on its way into a register.
  Expected held(const Expected& exact) const {
    const double value = in_range(exact.value);
    return {value, exact.tolerance + distance(value, narrowed(value))};
  }

  /// Moves each argument to the ends of its tolerance, and to where a function can jump between
  /// them: at zero, and at its second argument. So kinks and steps need no rules of their own.
  Expected apply_step(const Formula& formula, std::array<Expected, 3> arguments) const {
    const Point centre = {arguments[0].value, arguments[1].value, arguments[2].value};
    const double value = in_range(evaluate(formula, centre));
    const bool jumps_on_a_line =
        formula.form == Form::derivative &&
        (formula.function == Function::hardsigmoid || formula.function == Function::hardswish);
    if (jumps_on_a_line) arguments[0] = rounded(centre[0], arguments[0].tolerance);
    double tolerance = own_error(formula, centre[0], value);
    for (std::size_t moved = 0; moved < arguments.size(); ++moved) {
      const auto [middle, reach] = arguments[moved];
      if (reach == 0) continue;
      if (!std::isfinite(reach)) return {value, infinity};
      double furthest = 0;
      Point point = centre;
      for (const double probe : {middle - reach, middle + reach, 0.0, centre[moved == 0 ? 1 : 0]}) {
        if (!(middle - reach <= probe && probe <= middle + reach)) continue;
        point[moved] = probe;
        furthest = std::max(furthest, distance(value, in_range(evaluate(formula, point))));
      }
      tolerance += furthest;
    }
    return {value, tolerance};
  }

  Element anchor_;
  std::vector<EpilogueStep> steps_;
  std::vector<Stored> operands_;
  bool in_f32_ = true;
};

}  // namespace

Element with_epilogue(Element anchor, const Inputs& inputs) {
  // With no steps, only the way to a narrower type leads through an f32 register.
  const Problem& problem = inputs.problem;
  if (problem.epilogue.empty() && bits_of(problem[Role::result].type) >= 32) return anchor;
  return Epilogue(std::move(anchor), inputs);
}

}  // namespace keirin::engines::definitions
