// A problem's epilogue, and how a tolerance passes through its steps. Each step rounds or wraps to
// its own type, so a chain that starts from exact values has one right answer, and no tolerance.
#include "engines/reference/definitions.hpp"
#include "engines/reference/formula.hpp"

namespace keirin::engines::definitions {
namespace {

using StepArguments = std::array<Number, 3>;
using Point = std::array<double, 3>;

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? infinity : std::abs(a - b);
}

/// To f32 or f64. GCC 12 drops a pair of plain conversions once it has made a vector of them.
double narrowed(auto value, Type type) {
  const volatile float narrow = static_cast<float>(value);
  return type == f64 ? static_cast<double>(value) : narrow;
}

/// Rounds and saturates.
Number whole_number(double value, Type type) {
  std::int64_t element = 0;
  write_element(type, &element, 0, value);
  return Stored({type}, &element).number({});
}

Number converted(const Number& x, Type from, Type to) {
  if (!is_integer(to)) {
    double value = x.integer ? narrowed(*x.integer, to) : narrowed(x.value, to);
    if (x.is_beyond_s64()) value = narrowed(static_cast<std::uint64_t>(x.bits()), to);
    const bool is_exact = x.tolerance == 0 || std::isinf(value);
    return Expected{value, x.tolerance + (is_exact ? 0 : 2 * distance(x.value, value))};
  }
  if (is_integer(from)) {
    const bool fits = lowest_of(to) <= lowest_of(from) && highest_of(from) <= highest_of(to);
    return Number::of_type(to, wrapped(x.bits(), to),
                           fits || x.tolerance == 0 ? x.tolerance : infinity);
  }
  Number result = whole_number(x.value, to);
  if (x.tolerance == 0) return result;
  for (const double probe : {x.value - x.tolerance, x.value + x.tolerance, 0.0}) {
    if (probe == 0 && std::abs(x.value) > x.tolerance) continue;
    result.tolerance =
        std::max(result.tolerance, distance(result.value, whole_number(probe, to).value));
  }
  return result;
}

/// How far from `value` the result gets as the arguments from `moved` on go to the ends of their
/// tolerances, and to where a function can jump between those: at zero, at its other argument, and
/// at a whole number, as a power of a negative base does. So kinks and steps need no rules of their
/// own.
double furthest(const EpilogueStep& step, const StepArguments& arguments, Point point, double value,
                std::size_t moved = 0) {
  const Function function = step.formula.function;
  while (moved < arguments.size() && arguments[moved].tolerance == 0) ++moved;
  if (moved == arguments.size()) {
    return distance(value, narrowed(evaluate(step.formula, step.type, point[0], point[1], point[2]),
                                    step.type));
  }
  const double middle = arguments[moved].value;
  const double reach = arguments[moved].tolerance;
  // A remainder may jump anywhere between the probes.
  if (!std::isfinite(reach) || function == Function::remainder || function == Function::fmod) {
    return infinity;
  }
  // A wave has its crests between the probes, but it is never steeper than 1.
  if (function == Function::sin || function == Function::cos) return std::min(reach, 2.0);
  const double low = middle - reach;
  const double high = middle + reach;
  // The tangent rises from one pole to the next.
  if (function == Function::tan && (reach >= 1 || std::tan(low) > std::tan(high))) return infinity;
  double most = 0;
  for (const double probe :
       {low, middle, high, 0.0, arguments[moved == 0 ? 1 : 0].value, std::round(middle)}) {
    if (!(low <= probe && probe <= high)) continue;
    point[moved] = probe;
    most = std::max(most, furthest(step, arguments, point, value, moved + 1));
  }
  return most;
}

/// The arguments have the step's type.
Number apply_step(const EpilogueStep& step, StepArguments arguments) {
  const Formula& formula = step.formula;
  if (formula.function == Function::convert) return arguments[0];
  const auto is_exact = [](const Number& argument) { return argument.tolerance == 0; };
  if (is_integer(step.type)) {
    const auto& [a, b, c] = arguments;
    return Number::of_type(
        step.type, evaluate_integers(formula.function, step.type, a.bits(), b.bits(), c.bits()),
        std::ranges::all_of(arguments, is_exact) ? 0 : infinity);
  }
  const Point centre = {arguments[0].value, arguments[1].value, arguments[2].value};
  const double value =
      narrowed(evaluate(formula, step.type, centre[0], centre[1], centre[2]), step.type);
  const bool jumps_on_a_line =
      formula.form == Form::derivative &&
      (formula.function == Function::hardsigmoid || formula.function == Function::hardswish);
  if (jumps_on_a_line) arguments[0] = rounded(centre[0], arguments[0].tolerance);
  const bool exact = std::ranges::all_of(arguments, is_exact);
  if (exact && is_correctly_rounded(formula)) return Expected{value};
  const double inherited = exact ? 0 : furthest(step, arguments, centre, value);
  // The step rounds the result that it gets, which after a jump may be far the larger.
  const double own = own_error(formula, centre[0], std::abs(value) + inherited);
  return Expected{value, inherited + own * epsilon_of(step.type) / epsilon_of(f32)};
}

class Epilogue {
 public:
  Epilogue(Element anchor, const Inputs& inputs)
      : anchor_(std::move(anchor)),
        problem_(inputs.problem),
        anchor_type_(problem_.anchor_type()),
        result_type_(problem_[Role::result].type) {
    for (int slot = 0; slot < std::ssize(problem_.operands); ++slot) {
      operands_.push_back(inputs.in_slot(slot));
    }
    for (EpilogueStep& step : problem_.epilogue) {
      step.formula.alpha = narrowed(step.formula.alpha, step.type);
      step.formula.beta = narrowed(step.formula.beta, step.type);
    }
  }

  Number operator()(const Dims& index) const {
    const Number anchor = anchor_(index);
    std::array<Number, max_epilogue_steps> values;
    auto* next = values.begin();
    for (const EpilogueStep& step : problem_.epilogue) {
      StepArguments arguments;
      for (int position = arity_of(step.formula.function) - 1; position >= 0; --position) {
        const Value& value = step.arguments[position];
        const bool is_anchor = value.source == Value::Source::anchor;
        const Number argument = is_anchor ? anchor
                                : value.source == Value::Source::step
                                    ? values[value.index]
                                    : operands_[value.index].number(index);
        arguments[position] =
            converted(argument, is_anchor ? anchor_type_ : problem_.type_of(value), step.type);
      }
      *next++ = apply_step(step, arguments);
    }
    return next == values.begin() ? stored(anchor, anchor_type_)
                                  : stored(next[-1], problem_.epilogue.back().type);
  }

 private:
  /// The way from an integer or a sum to a float other than f64 leads through an f32 register.
  Number stored(const Number& last, Type type) const {
    const bool is_kept = type == f64 || result_type_ == f64 || (type == f32 && result_type_ == f32);
    // A step in integers has a tolerance of 0 or infinity, and keeps its value either way.
    const bool stays_whole =
        is_integer(result_type_) && (last.tolerance == 0 || std::isinf(last.tolerance));
    return is_kept || stays_whole ? last : converted(last, type, f32);
  }

  Element anchor_;
  Problem problem_;
  Type anchor_type_;
  Type result_type_;
  std::vector<Stored> operands_;
};

}  // namespace

Element with_epilogue(Element anchor, const Inputs& inputs) {
  return Epilogue(std::move(anchor), inputs);
}

}  // namespace keirin::engines::definitions
