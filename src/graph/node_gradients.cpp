// For pointwise nodes and views, the gradients of the inputs from that of the result.
#include "src/graph/definition.hpp"
#include "src/graph/strides.hpp"

namespace keirin::detail {
namespace {

// Pointwise nodes -------------------------------------------------------------------------------

Tensor unary_gradient(Formula formula, const Backward& step) {
  if (formula.form != Form::value) {
    step.builder.fail("the derivative of {} at {} has no gradient", name_of(formula.function),
                      step.builder.describe(step.input(0)));
  }
  if (formula.function == Function::linear) return linear(step.dy, formula.alpha);
  // As in PyTorch, a staircase has the gradient 0 even where dy is not finite.
  if (formula.function == Function::round || formula.function == Function::floor ||
      formula.function == Function::trunc) {
    return broadcast(step.zero(), step.dy.shape());
  }
  // From the result where that will do: the argument then need not be stored, and stays fused. A
  // negative slope would hide the argument's sign.
  const bool from_result = has_derivative_from_result(formula.function) &&
                           (formula.alpha >= 0 || formula.function == Function::clip_open);
  formula.form = from_result ? Form::derivative_from_result : Form::derivative;
  return step.dy * pointwise(formula, {from_result ? step.y : step.input(0)});
}

void rule(const Formula& formula, Backward& step) {
  // A comparison is constant wherever it has a derivative.
  if (is_comparison(formula.function)) return;
  // Other integers come from comparisons too, or from a conversion, which then refuses.
  if (is_integer(step.y.type())) return step.give(Role::x, [&] { return step.dy; });
  if (arity_of(formula.function) == 1) {
    return step.give(0, [&] { return unary_gradient(formula, step); });
  }
  const Tensor& dy = step.dy;
  const Tensor a = step.input(0);
  const Tensor b = step.input(1);
  const auto where = [&](const Tensor& condition, bool holds) {
    const Tensor zero = step.zero();
    return holds ? select(condition, dy, zero) : select(condition, zero, dy);
  };
  const auto positive = [&] { return pointwise({Function::gt}, {a, step.zero()}); };
  const Function function = formula.function;
  if (function == Function::add || function == Function::sub) {
    step.give(0, [&] { return dy; });
    step.give(1, [&] { return function == Function::add ? dy : linear(dy, -1); });
  } else if (function == Function::mul) {
    step.give(0, [&] { return dy * b; });
    step.give(1, [&] { return dy * a; });
  } else if (function == Function::div) {
    step.give(0, [&] { return dy / b; });
    step.give(1, [&] { return linear(dy * step.y / b, -1); });
  } else if (function == Function::min || function == Function::max) {
    const Function first_wins = function == Function::min ? Function::le : Function::ge;
    step.give(0, [&] { return where(pointwise({first_wins}, {a, b}), true); });
    step.give(1, [&] { return where(pointwise({first_wins}, {a, b}), false); });
  } else if (function == Function::power) {
    step.give(0, [&] { return dy * b * pointwise({Function::power}, {a, linear(b, 1, -1)}); });
    step.give(1, [&] { return dy * step.y * pointwise({Function::log}, {a}); });
  } else if (function == Function::atan2) {
    // x / (a^2 + b^2), scaled so that the squares neither overflow nor underflow.
    const auto over_squares = [&](const Tensor& x) {
      const Tensor longer = pointwise(
          {Function::max}, {pointwise({Function::abs}, {a}), pointwise({Function::abs}, {b})});
      const Tensor size = pointwise(Function::min, longer, highest_of(step.y.type()));
      const auto square = [&](const Tensor& side) {
        return pointwise({Function::square}, {side / size});
      };
      return x / size / (square(a) + square(b)) / size;
    };
    step.give(0, [&] { return dy * over_squares(b); });
    step.give(1, [&] { return linear(dy * over_squares(a), -1); });
  } else if (function == Function::prelu) {
    step.give(0, [&] { return select(positive(), dy, dy * b); });
    step.give(1, [&] { return where(positive(), false) * a; });
  } else if (function == Function::remainder || function == Function::fmod) {
    const Function quotient =
        function == Function::fmod ? Function::trunc_div : Function::floor_div;
    step.give(0, [&] { return dy; });
    step.give(1, [&] { return linear(dy * pointwise({quotient}, {a, b}), -1); });
  } else if (function == Function::floor_div) {
    step.give(Role::x, [&] { return broadcast(step.zero(), dy.shape()); });
  } else if (function == Function::select) {
    step.give(1, [&] { return where(a, true); });
    step.give(2, [&] { return where(a, false); });
  } else {
    step.refuse(Role::x, name_of(function));
  }
}

void rule(const Convert& /*convert*/, Backward& step) {
  if (is_integer(step.y.type()) && !is_integer(step[Role::x].type())) {
    step.refuse(Role::x, "a conversion to integers");
  }
  step.give(Role::x, [&] { return step.dy; });
}

void rule(const Dequantize& /*dequantize*/, Backward& step) {
  const auto scaled = [&] { return dequantize(step.dy, {.scale = step.find(Role::x_scale)}); };
  step.give(Role::x, scaled);
  step.give(Role::x_zero_point, [&] { return linear(scaled(), -1); });
  step.give(Role::x_scale, [&] {
    return step.dy * dequantize(step[Role::x], {.zero_point = step.find(Role::x_zero_point)});
  });
}

// Views -----------------------------------------------------------------------------------------

void rule(const Reshape& /*reshape*/, Backward& step) {
  step.give(Role::x, [&] { return reshape(step.dy, step[Role::x].shape()); });
}

void rule(const Broadcast& /*broadcast*/, Backward& step) {
  step.give(Role::x, [&] { return step.dy; });
}

void rule(const Transpose& forward, Backward& step) {
  step.give(Role::x, [&] { return transpose(step.dy, inverse_of(forward.axes)); });
}

/// Puts zeros before x along an axis, and after it up to `length`.
Tensor padded(Builder& builder, const Tensor& x, int axis, Size before, Size length) {
  Shape dims = x.shape();
  if (matches(dims[axis], length)) return x;
  const Size after = length - before - dims[axis];
  const auto zeros = [&](Size count) {
    dims[axis] = count;
    return builder.add_scalar(x.type(), 0, dims);
  };
  return concat({zeros(before), x, zeros(after)}, axis);
}

/// Puts `step - 1` zeros between neighbours along an axis.
Tensor dilated(Builder& builder, const Tensor& x, int axis, std::int64_t step) {
  if (step == 1 || x.shape().product() == 0) return x;
  Shape dims = x.shape();
  const Size inner = dims.from(axis + 1).product();
  const Tensor spread = padded(builder, reshape(x, {dims.product() / inner, 1, inner}), 1, 0, step);
  dims[axis] *= step;
  return slice(reshape(spread, dims), axis, 0, dims[axis] - (step - 1));
}

void rule(const Slice& forward, Backward& step) {
  step.give(Role::x, [&] {
    const Tensor spread = dilated(step.builder, step.dy, forward.axis, forward.step);
    return padded(step.builder, spread, forward.axis, forward.begin,
                  step[Role::x].shape()[forward.axis]);
  });
}

void rule(const Operation& operation, Backward& step) {
  if (const auto own_rule = definition_of(operation).differentiate) return own_rule(step);
  for (const Edge& edge : step.node.inputs) step.refuse(edge.role, name_of(kind_of(operation)));
}

}  // namespace

void differentiate(Backward& step) {
  std::visit([&](const auto& kind) { rule(kind, step); }, step.node.kind);
}

}  // namespace keirin::detail
