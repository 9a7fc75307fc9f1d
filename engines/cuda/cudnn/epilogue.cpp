// An epilogue as cuDNN's pointwise operations.
#include <fmt/format.h>

#include <map>

#include "engines/cuda/cudnn/lowering.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

using Id = Lowering::Id;

/// The functions that cuDNN has as they are.
const std::map<Function, cudnnPointwiseMode_t>& plain_modes() {
  using enum Function;
  static const std::map<Function, cudnnPointwiseMode_t> modes = {
      {add, CUDNN_POINTWISE_ADD},           {sub, CUDNN_POINTWISE_SUB},
      {mul, CUDNN_POINTWISE_MUL},           {div, CUDNN_POINTWISE_DIV},
      {min, CUDNN_POINTWISE_MIN},           {max, CUDNN_POINTWISE_MAX},
      {abs, CUDNN_POINTWISE_ABS},           {exp, CUDNN_POINTWISE_EXP},
      {tanh, CUDNN_POINTWISE_TANH_FWD},     {logistic, CUDNN_POINTWISE_SIGMOID_FWD},
      {gelu_erf, CUDNN_POINTWISE_GELU_FWD}, {gelu_tanh, CUDNN_POINTWISE_GELU_APPROX_TANH_FWD}};
  return modes;
}

Attribute real(Attribute::Name name, double value) { return {name, CUDNN_TYPE_DOUBLE, value}; }

Id scaled_and_shifted(Lowering& graph, Id x, double factor, double offset) {
  const int rank = graph.spec(x).rank();
  if (factor != 1 || offset == 0)
    x = graph.pointwise(CUDNN_POINTWISE_MUL, {x, graph.scalar(factor, rank)});
  return offset == 0 ? x : graph.pointwise(CUDNN_POINTWISE_ADD, {x, graph.scalar(offset, rank)});
}

Id clipped(Lowering& graph, Id x, double lowest, double highest) {
  return graph.pointwise(CUDNN_POINTWISE_RELU_FWD, {x},
                         {real(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, lowest),
                          real(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, highest)});
}

Id apply(Lowering& graph, const Formula& formula, const std::vector<Id>& arguments) {
  const auto& [function, alpha, beta, form] = formula;
  if (form != Form::value)
    refuse(fmt::format("cannot fuse the derivative of {}", name_of(function)));
  const Id x = arguments[0];
  const auto with_alpha = [&](cudnnPointwiseMode_t mode, Attribute::Name name) {
    return graph.pointwise(mode, arguments, {real(name, formula.alpha)});
  };
  if (function == Function::relu) {
    return with_alpha(CUDNN_POINTWISE_RELU_FWD, CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE);
  }
  if (function == Function::elu) {
    return with_alpha(CUDNN_POINTWISE_ELU_FWD, CUDNN_ATTR_POINTWISE_ELU_ALPHA);
  }
  if (function == Function::swish) {
    return with_alpha(CUDNN_POINTWISE_SWISH_FWD, CUDNN_ATTR_POINTWISE_SWISH_BETA);
  }
  if (function == Function::linear) return scaled_and_shifted(graph, x, alpha, beta);
  if (function == Function::clip || function == Function::clip_open) {
    return clipped(graph, x, alpha, beta);
  }
  if (function == Function::hardsigmoid || function == Function::hardswish) {
    const Id gate = clipped(graph, scaled_and_shifted(graph, x, alpha, beta), 0, 1);
    return function == Function::hardswish ? graph.pointwise(CUDNN_POINTWISE_MUL, {x, gate}) : gate;
  }
  if (!plain_modes().contains(function)) refuse(fmt::format("cannot fuse {}", name_of(function)));
  return graph.pointwise(plain_modes().at(function), arguments);
}

Id extra(Lowering& graph, int slot, const Layout& layout) {
  const TensorSpec spec = without_broadcast(graph.problem.operands[slot].spec);
  if (!spec.has_layout(layout)) refuse("needs the epilogue's operands in the result's layout");
  return graph.operand(slot, dense(spec, planar(spec.dims), layout));
}

/// The argument by which a step adds an operand to `chain`, or null.
Value* addend_of(EpilogueStep& step, const Value& chain) {
  Value* const other = &step.arguments[step.arguments[0] == chain ? 1 : 0];
  const bool adds =
      step.formula.function == Function::add && other->source == Value::Source::operand;
  return adds && (step.arguments[0] == chain || step.arguments[1] == chain) ? other : nullptr;
}

}  // namespace

Problem with_residual_first(Problem problem) {
  std::vector<EpilogueStep>& steps = problem.epilogue;
  if (steps.size() < 2) return problem;
  const Value first_sum = {Value::Source::step, 0};
  Value* const first = addend_of(steps[0], {Value::Source::anchor});
  Value* const second = addend_of(steps[1], first_sum);
  const auto reads_first_sum = [&](const EpilogueStep& step) {
    return std::ranges::count(step.arguments, first_sum) != 0;
  };
  const auto elements = [&](const Value* value) {
    return without_broadcast(problem.operands[value->index].spec).elements();
  };
  if (first != nullptr && second != nullptr && elements(first) < elements(second) &&
      std::ranges::count_if(steps, reads_first_sum) == 1) {
    std::swap(*first, *second);
  }
  return problem;
}

Id lower_epilogue(Lowering& graph, Id anchor, const Layout& layout) {
  std::vector<Id> values;
  for (const auto& [formula, sources, type] : graph.problem.epilogue) {
    std::vector<Id> arguments;
    for (const auto& [source, index] : std::span(sources).first(arity_of(formula.function))) {
      arguments.push_back(source == Value::Source::anchor ? anchor
                          : source == Value::Source::step ? values[index]
                                                          : extra(graph, index, layout));
    }
    // cuDNN broadcasts only the second argument, and its patterns have the chain first.
    const bool commutes = formula.function == Function::add || formula.function == Function::mul;
    if (commutes && sources[0].source == Value::Source::operand)
      std::swap(arguments[0], arguments[1]);
    if (graph.spec(arguments[0]).dims != graph.spec(anchor).dims) {
      refuse(fmt::format("cannot broadcast the first argument of {}", name_of(formula.function)));
    }
    values.push_back(apply(graph, formula, arguments));
  }
  return values.empty() ? anchor : values.back();
}

}  // namespace keirin::cuda_plugin::cudnn
