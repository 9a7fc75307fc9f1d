// A problem's epilogue, and how a tolerance passes through its steps.
#include "engines/reference/definitions.hpp"
#include "engines/reference/formula.hpp"

namespace keirin::engines::definitions {
namespace {

using StepArguments = std::array<Expected, 3>;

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
      const Operand& operand = inputs.problem.operands[slot];
      in_f32_ = in_f32_ && (operand.role == Role::indices || bits_of(operand.spec.type) <= 32);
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
      StepArguments arguments;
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

  Expected apply_step(const Formula& formula, StepArguments arguments) const {
    const Point centre = {arguments[0].value, arguments[1].value, arguments[2].value};
    const double value = in_range(evaluate(formula, centre));
    const bool jumps_on_a_line =
        formula.form == Form::derivative &&
        (formula.function == Function::hardsigmoid || formula.function == Function::hardswish);
    if (jumps_on_a_line) arguments[0] = rounded(centre[0], arguments[0].tolerance);
    const bool exact = std::ranges::all_of(arguments, [](Expected a) { return a.tolerance == 0; });
    const double inherited = exact ? 0 : furthest(formula, arguments, centre, value);
    // The step rounds the result that it gets, which after a jump may be far the larger.
    return {value, inherited + own_error(formula, centre[0], std::abs(value) + inherited)};
  }

  /// How far from `value` the result gets as the arguments from `moved` on go to the ends of their
  /// tolerances, and to where a function can jump between those: at zero, at its other
  /// argument, and at a whole number, as a power of a negative base does. So kinks and steps need
  /// no rules of their own.
  double furthest(const Formula& formula, const StepArguments& arguments, Point point, double value,
                  std::size_t moved = 0) const {
    while (moved < arguments.size() && arguments[moved].tolerance == 0) ++moved;
    if (moved == arguments.size()) return distance(value, in_range(evaluate(formula, point)));
    const auto [middle, reach] = arguments[moved];
    if (!std::isfinite(reach)) return infinity;
    // A wave has its crests between the probes, but it is never steeper than 1.
    if (formula.function == Function::sin || formula.function == Function::cos)
      return std::min(reach, 2.0);
    const double low = middle - reach;
    const double high = middle + reach;
    double most = 0;
    for (const double probe :
         {low, middle, high, 0.0, arguments[moved == 0 ? 1 : 0].value, std::round(middle)}) {
      if (!(low <= probe && probe <= high)) continue;
      point[moved] = probe;
      most = std::max(most, furthest(formula, arguments, point, value, moved + 1));
    }
    return most;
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
