// The primitives that move elements one by one. A pointwise problem is matched by its first steps.
#include "engines/onednn/translation.hpp"

namespace keirin::onednn {
namespace {

const EpilogueStep& first_step(const Problem& problem) {
  if (problem.epilogue.empty() || problem.has(Role::x_scale) || problem.has(Role::x_zero_point)) {
    refuse("has only a reorder for a copy or a quantised input");
  }
  return problem.epilogue.front();
}

int slot_of(const Value& value, const Problem& problem) {
  return value.source == Value::Source::anchor ? problem.slot(Role::x) : value.index;
}

const_dnnl_memory_desc_t bind_value(Translation& translation, int name, const Value& value) {
  const int slot = slot_of(value, translation.problem);
  return translation.bind(name, slot, without_broadcast(translation.problem.operands[slot].spec));
}

}  // namespace

Translation eltwise(const Problem& problem) {
  const EpilogueStep& step = first_step(problem);
  const Formula& formula = step.formula;
  if (arity_of(formula.function) != 1 || formula.form != Form::value ||
      step.arguments[0] != Value{}) {
    refuse("needs a function of x first for eltwise");
  }
  Translation translation(problem, DNNL_ARG_SRC);
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_eltwise_forward_primitive_desc_create, dnnl_forward_inference, algorithm_of(formula),
      translation.bind(DNNL_ARG_SRC, Role::x), translation.bind(DNNL_ARG_DST, Role::result),
      formula.alpha, formula.beta, translation.fuse({.first_step = 1}));
  return translation;
}

Translation eltwise_gradient(const Problem& problem) {
  const EpilogueStep& slope = first_step(problem);
  const EpilogueStep& product = problem.epilogue.back();
  const Value slope_value = {Value::Source::step, 0};
  const bool slope_first = product.arguments[0] == slope_value;
  const Value& dy = product.arguments[slope_first ? 1 : 0];
  if (problem.epilogue.size() != 2 || slope.formula.form == Form::value ||
      product.formula.function != Function::mul ||
      product.arguments[slope_first ? 0 : 1] != slope_value || dy == slope_value) {
    refuse("needs a tensor times a derivative for eltwise backward");
  }
  Translation translation(problem, DNNL_ARG_DIFF_DST);
  const int data = slope.formula.form == Form::derivative ? DNNL_ARG_SRC : DNNL_ARG_DST;
  translation.implementation =
      KEIRIN_DESCRIBE(dnnl_eltwise_backward_primitive_desc_create, algorithm_of(slope.formula),
                      translation.bind(DNNL_ARG_DIFF_SRC, Role::result),
                      bind_value(translation, DNNL_ARG_DIFF_DST, dy),
                      bind_value(translation, data, slope.arguments[0]), slope.formula.alpha,
                      slope.formula.beta, nullptr, translation.attributes.get());
  return translation;
}

Translation binary(const Problem& problem) {
  const EpilogueStep& step = first_step(problem);
  const int arity = arity_of(step.formula.function);
  if (arity == 1) refuse("needs a function of two tensors first for binary");
  Translation translation(problem, DNNL_ARG_SRC_0);
  const bool is_prelu = step.formula.function == Function::prelu;
  // Keirin's select has its condition first, and oneDNN's last.
  const auto left = bind_value(translation, DNNL_ARG_SRC_0, step.arguments[arity - 2]);
  const auto right = bind_value(translation, is_prelu ? DNNL_ARG_WEIGHTS : DNNL_ARG_SRC_1,
                                step.arguments[arity - 1]);
  const auto condition =
      arity == 3 ? bind_value(translation, DNNL_ARG_SRC_2, step.arguments[0]) : nullptr;
  const auto result = translation.bind(DNNL_ARG_DST, Role::result);
  const auto attributes = translation.fuse({.first_step = 1, .sum = true});
  if (is_prelu) {
    translation.implementation =
        KEIRIN_DESCRIBE(dnnl_prelu_forward_primitive_desc_create, dnnl_forward_inference, left,
                        right, result, attributes);
  } else {
    translation.implementation =
        KEIRIN_DESCRIBE(dnnl_binary_primitive_desc_create_v2, algorithm_of(step.formula), left,
                        right, condition, result, attributes);
  }
  return translation;
}

Translation reorder(const Problem& problem) {
  Translation translation(problem);
  const auto x = translation.bind(DNNL_ARG_SRC, Role::x);
  const auto result = translation.bind(DNNL_ARG_DST, Role::result);
  translation.dequantize(DNNL_ARG_SRC, Role::x);
  const auto attributes = translation.fuse({.sum = true, .result_zero_point = true});
  const auto reorder_primitive_desc_create = [&](dnnl_primitive_desc_t* made, dnnl_engine_t engine,
                                                 const_dnnl_primitive_attr_t with) {
    return dnnl_reorder_primitive_desc_create(made, x, engine, result, engine, with);
  };
  translation.implementation = KEIRIN_DESCRIBE(reorder_primitive_desc_create, attributes);
  return translation;
}

Translation sum(const Problem& problem) {
  first_step(problem);
  std::vector<std::map<int, float>> steps;  // Each as the factors of the operands' slots.
  const auto terms_of = [&](const Value& value) {
    if (value.source == Value::Source::step) return steps[value.index];
    return std::map<int, float>{{slot_of(value, problem), 1}};
  };
  for (const EpilogueStep& step : problem.epilogue) {
    const Formula& formula = step.formula;
    std::map<int, float> terms = terms_of(step.arguments[0]);
    if (formula.function == Function::add) {
      std::map<int, float> others = terms_of(step.arguments[1]);
      terms.merge(others);
      if (!others.empty()) refuse("needs each tensor once in a sum");
    } else if (formula.function == Function::linear && formula.form == Form::value &&
               formula.beta == 0 && terms.size() == 1 && terms.begin()->second == 1) {
      terms.begin()->second = formula.alpha;
    } else {
      refuse("needs tensors times numbers for a sum");
    }
    steps.push_back(terms);
  }
  Translation translation(problem, DNNL_ARG_MULTIPLE_SRC);
  std::vector<const_dnnl_memory_desc_t> parts;
  std::vector<float> scales;
  for (const auto& [slot, scale] : steps.back()) {
    const int name = DNNL_ARG_MULTIPLE_SRC + static_cast<int>(parts.size());
    parts.push_back(translation.bind(name, slot, problem.operands[slot].spec));
    scales.push_back(scale);
  }
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_sum_primitive_desc_create, translation.bind(DNNL_ARG_DST, Role::result),
      static_cast<int>(parts.size()), scales.data(), parts.data(), translation.attributes.get());
  return translation;
}

Translation concat(const Problem& problem) {
  Translation translation(problem);
  std::vector<const_dnnl_memory_desc_t> parts;
  for (int slot = 0; slot < std::ssize(problem.operands); ++slot) {
    if (problem.operands[slot].role != Role::x) continue;
    const int name = DNNL_ARG_MULTIPLE_SRC + static_cast<int>(parts.size());
    parts.push_back(translation.bind(name, slot, problem.operands[slot].spec));
  }
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_concat_primitive_desc_create, translation.bind(DNNL_ARG_DST, Role::result),
      static_cast<int>(parts.size()), problem.as<Concat>().axis, parts.data(), translation.fuse());
  return translation;
}

}  // namespace keirin::onednn
