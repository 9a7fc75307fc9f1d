// Pointwise steps, interpreted. One decision serves a whole vector, and a value passes from one
// step to the next in registers. Only a value that a later step reads goes to local memory.
#pragma once

#include <keirin/problem.hpp>

#include "engines/cuda/kernels/device/formulas.hpp"
#include "engines/cuda/kernels/device/vector.hpp"

namespace keirin::cuda_plugin::kernels {

struct Argument {
  enum class Source : std::uint8_t { incoming, kept, operand };
  Source source = Source::incoming;
  std::uint8_t index = 0;  ///< Of the operand, or of the step that kept its incoming value.
};

template <class Real, int max_operands, int max_steps>
struct Chain {
  struct Step {
    Curve<Real> curve;
    std::array<Argument, 3> arguments;
    std::uint8_t arity;
    bool keeps_incoming;
  };

  int step_count = 0;
  std::array<Step, max_steps> steps = {};
  std::array<View, max_operands> operands = {};

  /// `read(view)` gives an operand's value, and `evaluate(curve, a, b, c)` a step's.
  template <class T, class Read, class Evaluate>
  KEIRIN_DEVICE T apply(T value, const Read& read, const Evaluate& evaluate) const {
    std::array<T, max_steps> kept;
    KEIRIN_ROLL
    for (int index = 0; index < step_count; ++index) {
      const Step& step = steps[index];
      if (step.keeps_incoming) kept[index] = value;
      std::array<T, 2> others = {};
      const auto take = [&](int place, T& argument) {
        const Argument& from = step.arguments[place];
        if (from.source == Argument::Source::operand)
          argument = read(operands[from.index]);
        else
          argument = from.source == Argument::Source::kept ? kept[from.index] : value;
      };
      if (step.arity > 1) take(1, others[0]);
      if (step.arity > 2) take(2, others[1]);
      if (step.arguments[0].source != Argument::Source::incoming) take(0, value);
      value = evaluate(step.curve, value, others[0], others[1]);
    }
    return value;
  }

  void for_each_view(const auto& visit) {
    for (View& operand : operands) visit(operand);
  }
};

KEIRIN_DEVICE_CALL float evaluate_lane(Curve<float> curve, float a, float b) { return curve(a, b); }

/// The functions that networks use most are unrolled.
KEIRIN_DEVICE Vector evaluate(const Curve<float>& curve, Vector a, Vector b, const Vector& c) {
  using enum Function;
  const Function function = curve.function;
  if (curve.form == Form::value) {
    if (function == add) return vector_of([&](int lane) { return a[lane] + b[lane]; });
    if (function == mul) return vector_of([&](int lane) { return a[lane] * b[lane]; });
    if (function == relu) return vector_of([&](int lane) { return curve.rectified(a[lane]); });
    if (function == sub) return vector_of([&](int lane) { return a[lane] - b[lane]; });
    if (function == linear) return vector_of([&](int lane) { return curve.line(a[lane]); });
    if (function == clip) return vector_of([&](int lane) { return curve.clipped(a[lane]); });
    if (function == div) return vector_of([&](int lane) { return a[lane] / b[lane]; });
    if (function == select)
      return vector_of([&](int lane) { return a[lane] != 0 ? b[lane] : c[lane]; });
    if (function == gelu_erf)
      return vector_of([&](int lane) { return a[lane] * curve.normal_share(a[lane]); });
    if (curve.is_gated() || function == logistic) {
      return vector_of([&](int lane) {
        const float x = a[lane];
        const float exponent = function == logistic ? x : curve.gate_argument(x);
        return quick_quotient(function == logistic ? 1 : x, 1 + std::exp(-exponent));
      });
    }
  } else if (function == relu) {
    return vector_of([&](int lane) { return a[lane] > 0 ? 1 : curve.alpha; });
  }
  KEIRIN_ROLL
  for (int lane = 0; lane < lanes; ++lane) {
    const float value = evaluate_lane(curve, take_first(a), take_first(b));
    a.back() = value;
  }
  return a;
}

/// Every launch copies its parameters, so there is room only for as many operands as the gradient
/// of a norm has.
struct VectorChain : Chain<float, 6, max_epilogue_steps> {
  KEIRIN_DEVICE Vector operator()(Run run, const Vector& anchor) const {
    return apply(
        anchor, [&](const View& operand) { return load(operand, run); },
        [](const auto&... arguments) { return evaluate(arguments...); });
  }
};

/// A problem's result, with the epilogue that leads to it.
struct Output {
  VectorChain epilogue = {};
  View result = {};

  KEIRIN_DEVICE void finish(Run run, const Vector& anchor) const {
    store(result, run, epilogue(run, anchor));
  }

  void for_each_view(const auto& visit) {
    epilogue.for_each_view(visit);
    visit(result);
  }
};

}  // namespace keirin::cuda_plugin::kernels
