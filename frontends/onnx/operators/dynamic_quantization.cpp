// Dynamic quantisation, which takes the scale and the zero point of activations from their range in
// each run, and the operators into which ONNX Runtime's optimiser fuses it.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

Results dynamic_bytes(const Call& call) {
  const auto [values, scale, zero_point] = quantize_dynamically(call["x"]);
  return {values, scale, zero_point};
}

/// The scales are multiplied first, as in the graph that these operators replace. The next layer
/// rounds the result, and would turn a difference in its last bit into a whole step.
Tensor times_weights(const Call& call, const Tensor& centred, const Tensor& scale) {
  const Tensor sums = product(centred, dequantized(call, call["w"], {"", "w_zero_point", -1}));
  const Tensor y = sums * (widened(scale) * widened(call["w_scale"]));
  return stored(call.has("bias") ? y + call["bias"] : y, scale.type());
}

Results integers_to_floats(const Call& call) { return rescaled_product(call); }

Results dynamic_matmul(const Call& call) {
  const QuantizedBytes x = quantize_dynamically(call["x"]);
  return times_weights(call, dequantize(x.values, {.zero_point = x.zero_point}), x.scale);
}

/// From [directions, inputs, gates], with a scale for each direction or gate, to an LSTM's.
Tensor gate_weights(const Call& call, const std::string& name) {
  const Size directions = shape_of_rank(call[name], 3)[0];
  const auto per_gate = [&](const Tensor& values) {
    return reshape(values, {directions, 1, values.shape().product() / directions});
  };
  return swap_last_axes(dequantize(
      call[name], {per_gate(call[name + "_scale"]), per_gate(call[name + "_zero_point"])}));
}

/// An LSTM on the rounded input. The hidden state stays in floats from step to step.
Results dynamic_lstm(const Call& call) {
  const QuantizedBytes x = quantize_dynamically(call["x"]);
  std::vector<TracedValue> operands = {{dequantize(x.values, {x.scale, x.zero_point})},
                                       {gate_weights(call, "w")},
                                       {gate_weights(call, "r")}};
  const Operator& lstm = *operator_named("LSTM");
  for (const Parameter& parameter : parameters_of(lstm).subspan(operands.size())) {
    operands.push_back(call.operand(parameter.name));
  }
  return lstm.translate(Call(call.trace, call.node, operands));
}

}  // namespace

Tensor rescaled_product(const Call& call) {
  return times_weights(call, dequantized(call, call["x"], {"", "x_zero_point", -2}),
                       call["x_scale"]);
}

std::vector<Operator> dynamic_quantization_operators() {
  return {
      {"DynamicQuantizeLinear", dynamic_bytes, "x", "", Flow::opaque, 3},
      {"com.microsoft.DynamicQuantizeLSTM", dynamic_lstm,
       "x w r biases? lengths? hidden? cell? peepholes? w_scale w_zero_point r_scale r_zero_point",
       "activations clip direction hidden_size input_forget", Flow::opaque, 3},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul, "x w w_scale w_zero_point? bias?"},
      {"com.microsoft.MatMulIntegerToFloat", integers_to_floats,
       "x w x_scale w_scale x_zero_point? w_zero_point? bias?"},
  };
}

}  // namespace keirin::detail::onnx
