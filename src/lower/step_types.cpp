#include "src/lower/step_types.hpp"

#include "src/graph/types.hpp"

namespace keirin::detail {
namespace {

/// Whether converting from one type to a second and on to a third is converting to the third.
bool converts_alike(Type from, Type through, Type to) {
  if (through == to) return true;
  // On the way to a narrower integer, a float saturates where an integer would wrap.
  return is_lossless(from, through) && (is_integer(through) || !wraps(from, to));
}

/// The same where the last conversion is the store, which always saturates, and which takes an
/// integer to a narrow float through f32.
bool stores_alike(Type from, Type through, Type to) {
  if (through == f64 && rounds_twice_through_f32(from, to)) return false;
  if (is_lossless(from, through)) return true;
  if (through == to) return !wraps(from, to);
  // What the float would round lies beyond the range of the result, or its precision.
  return is_integer(from) && !is_integer(through) && bits_of(to) < bits_of(through) &&
         (is_integer(to) || through == f32);
}

bool is_needless(const Problem& problem, int index) {
  const EpilogueStep& step = problem.epilogue[index];
  const Type from = problem.type_of(step.arguments[0]);
  if (index + 1 == std::ssize(problem.epilogue)) {
    return stores_alike(from, step.type, problem[Role::result].type);
  }
  return std::ranges::all_of(problem.epilogue, [&](const EpilogueStep& reader) {
    const auto arguments = std::span(reader.arguments).first(arity_of(reader.formula.function));
    return std::ranges::count(arguments, Value{Value::Source::step, index}) == 0 ||
           converts_alike(from, step.type, reader.type);
  });
}

}  // namespace

EpilogueStep step_of(const GraphData& graph, const Node& node) {
  const Type result = graph.tensors[node.outputs[0].tensor].type;
  const auto* formula = std::get_if<Formula>(&node.kind);
  if (formula == nullptr) return {.formula = {Function::convert}, .type = result};
  // Where f32 is exact, as it is for logic and for comparing bytes, every engine can fuse the step.
  Type type = result;
  if (is_comparison(formula->function)) {
    type = common_type(
        {graph.tensors[node.inputs[0].tensor].type, graph.tensors[node.inputs[1].tensor].type});
  }
  const bool is_exact_in_f32 = result == boolean && is_lossless(type, f32);
  return {.formula = *formula, .type = is_exact_in_f32 ? f32 : arithmetic_type(type)};
}

void drop_needless_conversions(Problem& problem) {
  std::vector<EpilogueStep>& steps = problem.epilogue;
  for (int index = static_cast<int>(steps.size()) - 1; index >= 0; --index) {
    if (steps[index].formula.function != Function::convert || !is_needless(problem, index))
      continue;
    const Value argument = steps[index].arguments[0];
    steps.erase(steps.begin() + index);
    for (EpilogueStep& later : std::span(steps).subspan(index)) {
      for (Value& value : later.arguments) {
        if (value.source != Value::Source::step || value.index < index) continue;
        value = value.index == index ? argument : Value{value.source, value.index - 1};
      }
    }
    index = static_cast<int>(steps.size());  // A later conversion has a new argument now.
  }
}

}  // namespace keirin::detail
