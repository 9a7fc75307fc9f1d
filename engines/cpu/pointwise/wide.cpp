// Pointwise problems with an f64 or s64 operand, in double, which holds integers up to 2^53. In a
// network these are masks, positions and token ids, which are small, so the loops are scalar: a
// run of the result's innermost axes goes through one step after another.
#include <cmath>
#include <keirin/needs.hpp>

#include "engines/cpu/pointwise/transfer.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

/// The values of all steps together take half of L1.
constexpr std::int64_t most_in_run = 128;
/// For each operand and each step.
constexpr double cycles_per_element = 4;

using Run = std::array<double, most_in_run>;

/// Calls `use(f)`, where f(a, b, c) is the formula, and tells whether there is such an f. That
/// leaves out activations and derivatives, which networks do not take in 64 bits.
bool with_function(const Formula& formula, const auto& use) {
  const double alpha = formula.alpha;
  const double beta = formula.beta;
  const auto ternary = [&](auto function) {
    use(function);
    return true;
  };
  const auto binary = [&](auto function) {
    return ternary([=](double a, double b, double) -> double { return function(a, b); });
  };
  const auto unary = [&](auto function) {
    return binary([=](double x, double) { return function(x); });
  };
  const auto lesser = [](double a, double b) { return a < b || std::isnan(a) ? a : b; };
  const auto greater = [](double a, double b) { return a > b || std::isnan(a) ? a : b; };
  if (formula.form != Form::value) return false;
  switch (formula.function) {
    case Function::relu:
      return unary([=](double x) { return x < 0 ? (alpha == 0 ? 0 : alpha * x) : x; });
    case Function::exp:
      return unary([](double x) { return std::exp(x); });
    case Function::sqrt:
      return unary([](double x) { return std::sqrt(x); });
    case Function::log:
      return unary([](double x) { return std::log(x); });
    case Function::square:
      return unary([](double x) { return x * x; });
    case Function::abs:
      return unary([](double x) { return std::abs(x); });
    case Function::linear:
      return unary([=](double x) { return alpha * x + beta; });
    case Function::pow:
      return unary([=](double x) { return alpha * std::pow(x, beta); });
    case Function::clip:
    case Function::clip_open:
      return unary([=](double x) { return lesser(greater(x, alpha), beta); });
    case Function::round:
      return unary([](double x) { return std::rint(x); });
    case Function::floor:
      return unary([](double x) { return std::floor(x); });
    case Function::sin:
      return unary([](double x) { return std::sin(x); });
    case Function::cos:
      return unary([](double x) { return std::cos(x); });
    case Function::add:
      return binary(std::plus());
    case Function::sub:
      return binary(std::minus());
    case Function::mul:
      return binary(std::multiplies());
    case Function::div:
      return binary(std::divides());
    case Function::min:
      return binary(lesser);
    case Function::max:
      return binary(greater);
    case Function::eq:
      return binary(std::equal_to());
    case Function::ne:
      return binary(std::not_equal_to());
    case Function::lt:
      return binary(std::less());
    case Function::le:
      return binary(std::less_equal());
    case Function::gt:
      return binary(std::greater());
    case Function::ge:
      return binary(std::greater_equal());
    case Function::power:
      return binary([](double a, double b) { return std::pow(a, b); });
    case Function::select:
      return ternary([](double a, double b, double c) { return a != 0 ? b : c; });
    default:
      return false;
  }
}

class WideChain {
 public:
  explicit WideChain(const Problem& problem)
      : steps_(problem.epilogue),
        x_slot_(problem.slot(Role::x)),
        result_slot_(problem.slot(Role::result)),
        elements_(problem[Role::result].elements()) {
    const Dims order = problem[Role::result].axis_order();
    for (const Operand& operand : problem.operands) walks_.emplace_back(operand.spec, order);
  }

  void operator()(const Context& context) const {
    const double cycles = cycles_per_element * elements_ * (walks_.size() + steps_.size());
    // Two threads must not write the halves of one byte.
    const bool shares_bytes = bits_of(context.arguments.operands[result_slot_].spec.type) < 8;
    const std::int64_t tasks = task_count(cycles, shares_bytes ? 1 : context.threads);
    context.parallel_for(tasks, [&](std::int64_t task, int /*worker*/) {
      const Range part = part_of(elements_, tasks, task);
      for (std::int64_t first = part.begin, count = 0; first < part.end; first += count) {
        count = std::min(most_in_run, part.end - first);
        for (const Walk& walk : walks_) count = std::min(count, walk.run(first));
        compute(context.arguments, first, count);
      }
    });
  }

 private:
  /// These positions are evenly spaced in every operand.
  void compute(const Arguments& arguments, std::int64_t first, std::int64_t count) const {
    Run values[max_epilogue_steps];
    Run loaded[3];
    const auto values_of = [&](const Value& value, Run& room) -> const double* {
      if (value.source == Value::Source::step) return values[value.index].data();
      const int slot = value.source == Value::Source::anchor ? x_slot_ : value.index;
      const Type type = arguments.operands[slot].spec.type;
      for_each_offset(slot, first, count, [&](std::int64_t index, std::int64_t offset) {
        room[index] = read_element(type, arguments.buffers[slot], offset);
      });
      return room.data();
    };
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      const int arity = arity_of(steps_[step].formula.function);
      const double* const a = values_of(steps_[step].arguments[0], loaded[0]);
      const double* const b = arity > 1 ? values_of(steps_[step].arguments[1], loaded[1]) : a;
      const double* const c = arity > 2 ? values_of(steps_[step].arguments[2], loaded[2]) : a;
      with_function(steps_[step].formula, [&](auto function) {
        for (std::int64_t i = 0; i < count; ++i) values[step][i] = function(a[i], b[i], c[i]);
      });
    }
    const double* const last =
        steps_.empty() ? values_of({}, loaded[0]) : values[steps_.size() - 1].data();
    const Type type = arguments.operands[result_slot_].spec.type;
    for_each_offset(result_slot_, first, count, [&](std::int64_t index, std::int64_t offset) {
      write_element(type, arguments.buffers[result_slot_], offset, last[index]);
    });
  }

  template <class Visit>
  void for_each_offset(int slot, std::int64_t first, std::int64_t count, const Visit& visit) const {
    const std::int64_t start = walks_[slot].offset(first);
    const std::int64_t stride = walks_[slot].stride();
    for (std::int64_t index = 0; index < count; ++index) visit(index, start + index * stride);
  }

  std::vector<EpilogueStep> steps_;
  std::vector<Walk> walks_;  ///< One for each operand.
  int x_slot_;
  int result_slot_;
  std::int64_t elements_;
};

/// `cpu.pointwise` has the rest, and keeps every bit of a copy.
Need wide_arithmetic() {
  return {"arithmetic on f64 or s64", [is_narrow = single_precision_or_copy().holds](
                                          const Request& request) { return !is_narrow(request); }};
}

Need known_functions() {
  const auto unknown = [](const Request& request) {
    return std::ranges::find_if(request.problem.epilogue, [](const EpilogueStep& step) {
      return !with_function(step.formula, [](auto /*function*/) {});
    });
  };
  return {
      "no activation or derivative",
      [=](const Request& request) { return unknown(request) == request.problem.epilogue.end(); },
      [=](const Request& request) {
        return std::string(name_of(unknown(request)->formula.function));
      }};
}

}  // namespace

Engine cpu_wide() {
  return {.name = "cpu.wide",
          .ops = {OpKind::pointwise},
          .in_place = {Role::x, Role::extra},
          .needs = {wide_arithmetic(), needs::unquantized(), known_functions()},
          .priority = {{.priority = 10}},
          .build = [](const Request& request, const Config& /*config*/) {
            return Kernel{WideChain(request.problem)};
          }};
}

}  // namespace keirin::engines
