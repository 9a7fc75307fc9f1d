// Activations, the softmaxes, and dropout.
#include <cmath>

#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

using enum Function;

template <Function function, int default_percent>
Results with_alpha(const Call& call) {
  return pointwise({function, call.number("alpha", default_percent / 100.0)}, {call["x"]});
}

Tensor gelu_of(const Call& call, const Tensor& x) {
  return apply(call.choice<Function>("approximate", {{"none", gelu_erf}, {"tanh", gelu_tanh}}), x);
}

Results plain_gelu(const Call& call) { return gelu_of(call, call["x"]); }

Tensor gated(const Tensor& gate, const Tensor& x) {
  if (gate.shape() != x.shape()) {
    fail("needs equal shapes, got {} and {}", to_string(gate.shape()), to_string(x.shape()));
  }
  return stored(gate * x, x.type());
}

Results geglu(const Call& call) { return gated(gelu_of(call, widened(call["gate"])), call["x"]); }

Results swiglu(const Call& call) {
  return gated(pointwise({swish, call.number("alpha", 1)}, {call["gate"]}), call["x"]);
}

Results hard_sigmoid(const Call& call) {
  return pointwise({hardsigmoid, call.number("alpha", 0.2), call.number("beta", 0.5)}, {call["x"]});
}

Results parametric_relu(const Call& call) {
  const Tensor x = call["x"];
  const Tensor slope = call["slope"];
  check_same_types(x, slope);
  // Before opset 7, a vector had a slope for each channel.
  const bool is_by_channel = call.node.opset < 7 && slope.rank() == 1 && x.rank() > 1;
  return apply(prelu, x, is_by_channel ? along(slope, 1, x.rank()) : slope);
}

Results selu(const Call& call) {
  const Tensor y = pointwise({elu, call.number("alpha", 1.6732632)}, {call["x"]});
  return keirin::linear(y, call.number("gamma", 1.050701));
}

Results celu(const Call& call) {
  const Tensor x = widened(call["x"]);
  const double alpha = call.number("alpha", 1);
  const Tensor below = keirin::linear(apply(expm1, pointwise(div, x, alpha)), alpha);
  return stored(keirin::select(keirin::relu(x), x, below), call["x"].type());
}

Results softsign(const Call& call) {
  return call["x"] / pointwise(add, apply(abs, call["x"]), 1.0);
}

Results thresholded_relu(const Call& call) {
  const Tensor x = call["x"];
  return keirin::select(pointwise(gt, x, call.number("alpha", 1)), x, call.scalar(x.type(), 0));
}

Results shrink(const Call& call) {
  const Tensor x = call["x"];
  const double bias = call.number("bias", 0);
  const double bound = call.number("lambd", 0.5);
  const auto moved_by = [&](double term) { return stored(with_number(x, add, term), x.type()); };
  const Tensor above =
      keirin::select(pointwise(gt, x, bound), moved_by(-bias), call.scalar(x.type(), 0));
  return keirin::select(pointwise(lt, x, -bound), moved_by(bias), above);
}

struct Rows {
  Tensor x;
  int axis;
};

Rows rows_of(const Call& call, const Tensor& x, std::int64_t opset) {
  const int axis = axis_in(call.integer("axis", opset >= 13 ? -1 : 1), x.rank());
  if (opset >= 13) return {x, axis};
  return {reshape(x, joined({part_of(x.shape(), 0, axis), {x.shape().from(axis).product()}})),
          axis};
}

Results plain_softmax(const Call& call) { return softmax_of(call, call["x"], call.node.opset); }

Results log_softmax(const Call& call) {
  const auto [x, axis] = rows_of(call, call["x"], call.node.opset);
  return reshape(softmax(x, {axis, SoftmaxForm::log}), call["x"].shape());
}

Results hardmax(const Call& call) {
  const auto [x, axis] = rows_of(call, call["x"], call.node.opset);
  if (x.shape()[axis] == 0) return call["x"];
  const Tensor positions = along(call.positions(x.shape()[axis]), axis, x.rank());
  return reshape(stored(apply(eq, argmax(x, axis), positions), x.type()), call["x"].shape());
}

Results dropout(const Call& call) {
  if (call.flag("training_mode")) refuse("training mode");
  const Tensor x = call["x"];
  return {x, call.filled(call.node.opset < 10 ? x.type() : boolean, 1, x.shape())};
}

}  // namespace

Tensor softmax_of(const Call& call, const Tensor& x, std::int64_t opset) {
  const Rows rows = rows_of(call, x, opset);
  return reshape(softmax(rows.x, {rows.axis}), x.shape());
}

std::vector<Operator> activation_operators() {
  return {
      {"Celu", celu, "x", "alpha"},
      {"Dropout", dropout, "x ratio~? training_mode!?", "ratio seed", Flow::opaque, 2},
      {"Elu", with_alpha<elu, 100>, "x", "alpha"},
      {"Erf", unary<erf>},
      {"GeGLU", geglu, "gate x", "approximate"},
      {"Gelu", plain_gelu, "x", "approximate"},
      {"HardSigmoid", hard_sigmoid, "x", "alpha beta"},
      {"HardSwish", unary<hardswish>},
      {"Hardmax", hardmax, "x", "axis"},
      {"LeakyRelu", with_alpha<Function::relu, 1>, "x", "alpha"},
      {"LogSoftmax", log_softmax, "x", "axis"},
      {"Mish", unary<mish>},
      {"PRelu", parametric_relu, "x slope"},
      {"Relu", unary<Function::relu>, "x", "", Flow::elementwise},
      {"Selu", selu, "x", "alpha gamma"},
      {"Shrink", shrink, "x", "bias lambd"},
      {"Sigmoid", unary<logistic>},
      {"Softmax", plain_softmax, "x", "axis"},
      {"Softplus", unary<soft_relu>},
      {"Softsign", softsign},
      {"SwiGLU", swiglu, "gate x", "alpha"},
      {"Swish", with_alpha<swish, 100>, "x", "alpha"},
      {"Tanh", unary<tanh>},
      {"ThresholdedRelu", thresholded_relu, "x", "alpha"},
  };
}

}  // namespace keirin::detail::onnx
