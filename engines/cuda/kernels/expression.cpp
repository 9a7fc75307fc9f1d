#include "engines/cuda/kernels/expression.hpp"

namespace keirin::cuda_plugin::kernels {
namespace {

template <class Steps>
bool fits(const Expression& expression) {
  return expression.steps.size() <= std::tuple_size_v<decltype(Steps::steps)> &&
         expression.operands.size() <= std::tuple_size_v<decltype(Steps::operands)>;
}

template <class Steps>
Steps chain_of(const Expression& expression, const Space& space) {
  if (!fits<Steps>(expression))
    throw Error(ErrorCode::unsupported, "needs an epilogue with fewer operands");
  Steps chain;
  std::ranges::transform(expression.operands, chain.operands.begin(),
                         [&](const Strided& tensor) { return space.view(tensor); });
  const auto argument_for = [&](const Value& value) -> Argument {
    using enum Argument::Source;
    if (value.source == Value::Source::operand)
      return {Argument::Source::operand, static_cast<std::uint8_t>(value.index)};
    const int receiver = value.source == Value::Source::anchor ? 0 : value.index + 1;
    if (receiver == chain.step_count) return {incoming};
    chain.steps[receiver].keeps_incoming = true;
    return {kept, static_cast<std::uint8_t>(receiver)};
  };
  for (const auto& [formula, arguments, type] : expression.steps) {
    auto& step = chain.steps[chain.step_count];
    step.curve.function = formula.function;
    step.curve.form = formula.form;
    step.curve.type = type;
    step.curve.alpha = type == f32 ? static_cast<float>(formula.alpha) : formula.alpha;
    step.curve.beta = type == f32 ? static_cast<float>(formula.beta) : formula.beta;
    step.arity = arity_of(formula.function);
    std::transform(arguments.begin(), arguments.begin() + step.arity, step.arguments.begin(),
                   argument_for);
    ++chain.step_count;
  }
  return chain;
}

}  // namespace

Value Expression::last() const {
  return steps.empty() ? Value{} : Value{Value::Source::step, static_cast<int>(steps.size()) - 1};
}

Value Expression::input(const Strided& tensor) {
  operands.push_back(tensor);
  return {Value::Source::operand, static_cast<int>(operands.size()) - 1};
}

Expression& Expression::then(const Formula& formula, const std::array<Value, 3>& arguments) {
  steps.push_back({formula, arguments});
  return *this;
}

Expression& Expression::then_with(Function function, const Strided& second) {
  return second.present() ? then({function}, {last(), input(second)}) : *this;
}

Expression& Expression::then_epilogue(const Problem& problem) {
  const Value anchor = last();
  const int earlier_steps = static_cast<int>(steps.size());
  std::vector<Value> extras(problem.operands.size());
  for (int slot = 0; slot < std::ssize(extras); ++slot) {
    if (problem.operands[slot].role == Role::extra) extras[slot] = input(operand_in(problem, slot));
  }
  for (EpilogueStep step : problem.epilogue) {
    for (Value& value : step.arguments) {
      value = value.source == Value::Source::anchor ? anchor
              : value.source == Value::Source::step
                  ? Value{value.source, value.index + earlier_steps}
                  : extras[value.index];
    }
    steps.push_back(step);
  }
  return *this;
}

Tensors Expression::tensors_after(Tensors first) const {
  first.push_back(x);
  first.insert(first.end(), operands.begin(), operands.end());
  return first;
}

bool Expression::fits_vectors() const {
  return fits<VectorChain>(*this) && std::ranges::none_of(steps, &EpilogueStep::is_typed);
}

VectorChain Expression::vector_chain(const Space& space) const {
  return chain_of<VectorChain>(*this, space);
}

ScalarMap::Steps Expression::scalar_chain(const Space& space) const {
  return chain_of<ScalarMap::Steps>(*this, space);
}

}  // namespace keirin::cuda_plugin::kernels
