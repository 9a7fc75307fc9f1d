#include "engines/cpu/simd/chain.hpp"

#include <limits>

namespace keirin::engines {

std::optional<Link> link_at(const Problem& problem, int step, Value running) {
  const auto& [formula, arguments, type] = problem.epilogue[step];
  const Function function = formula.function;
  if (function == Function::convert && (type == u8 || type == s8) &&
      problem.type_of(running) == f32) {
    return Link{step, {function, lowest_of(type), highest_of(type)}};
  }
  if (type != f32 || formula.form != Form::value) return {};
  if (function == Function::add || function == Function::mul) {
    return Link{step, formula, arguments[arguments[0] == running ? 1 : 0]};
  }
  if (arguments[0] != running) return {};
  if (function == Function::sub || function == Function::div || function == Function::round) {
    return Link{step, formula, arguments[1]};
  }
  if (function == Function::relu && formula.alpha == 0) {
    return Link{step, {Function::clip, formula.alpha, std::numeric_limits<double>::infinity()}};
  }
  if (function != Function::clip && function != Function::clip_open) return {};
  return Link{step, {Function::clip, formula.alpha, formula.beta}};
}

std::optional<Link> link_after(const Problem& problem, Value running) {
  std::optional<int> reader;
  for (int step = 0; step < std::ssize(problem.epilogue); ++step) {
    const EpilogueStep& it = problem.epilogue[step];
    for (const Value& argument : std::span(it.arguments).first(arity_of(it.formula.function))) {
      if (argument == running && std::exchange(reader, step)) return {};
    }
  }
  return reader ? link_at(problem, *reader, running) : std::nullopt;
}

}  // namespace keirin::engines
