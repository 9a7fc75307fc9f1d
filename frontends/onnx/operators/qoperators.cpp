// The operators of its own that ONNX Runtime's quantiser writes in the QOperator format.
//
// Each is one of ONNX's between `DequantizeLinear` and `QuantizeLinear`, and is planned as that. A
// quantised operand is three inputs: its values, their scale and their zero point.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

Tensor real(const Call& call, const std::string& name, std::int64_t axis = 1) {
  if (call.flag("channels_last")) refuse("channels_last");
  return dequantized(call, call[name], {name + "_scale", name + "_zero_point", axis});
}

Tensor requantized(const Call& call, const Tensor& y) {
  if (!call.has("y_zero_point")) refuse("a result without a zero point");
  return quantized(call, y, {"y_scale", "y_zero_point"});
}

template <Function function>
Results binary(const Call& call) {
  return requantized(call, apply(function, real(call, "a"), real(call, "b")));
}

Results windowed_pool(const Call& call) {
  return requantized(call, average_pool(call, real(call, "x")));
}

Results whole_pool(const Call& call) {
  return requantized(call, global_pool(real(call, "x"), ReduceMode::mean));
}

Results leaky_relu(const Call& call) {
  return requantized(call,
                     pointwise({Function::relu, call.number("alpha", 0.01)}, {real(call, "x")}));
}

Results sigmoid(const Call& call) {
  return requantized(call, apply(Function::logistic, real(call, "x")));
}

Results quantized_softmax(const Call& call) {
  return requantized(call,
                     softmax_of(call, real(call, "x"), call.integer("opset", call.node.opset)));
}

Results quantized_concat(const Call& call) {
  const std::vector<Tensor> inputs = call.rest("parts");
  if (inputs.size() % 3 != 0) fail("each part needs its values, scale and zero point");
  std::vector<Tensor> parts;
  for (std::size_t first = 0; first < inputs.size(); first += 3) {
    const Tensor zero_point = reshape(inputs[first + 2], {});
    const bool is_zero = call.trace.constant_in(zero_point) == 0;
    parts.push_back(dequantize(
        inputs[first], {reshape(inputs[first + 1], {}), is_zero ? OptionalTensor() : zero_point}));
  }
  return requantized(call, concat(parts, axis_in(call.integer("axis"), parts[0].rank())));
}

Results quantized_where(const Call& call) {
  return requantized(call, select(call["condition"], real(call, "a"), real(call, "b")));
}

/// The bias is in the units of the integer product.
Results quantized_gemm(const Call& call) {
  OptionalTensor bias = call.optional("bias");
  if (bias) bias = convert(*bias, f32) * (call["a_scale"] * call["b_scale"]);
  const Tensor y = gemm(call, real(call, "a"), real(call, "b", call.flag("transB") ? 0 : 1), bias,
                        call.number("alpha", 1));
  return call.has("y_scale") ? requantized(call, y) : y;
}

}  // namespace

std::vector<Operator> qoperator_operators() {
  constexpr std::string_view one = "x x_scale x_zero_point? y_scale y_zero_point?";
  constexpr std::string_view two =
      "a a_scale a_zero_point? b b_scale b_zero_point? y_scale y_zero_point?";
  return {
      {"com.microsoft.QGemm", quantized_gemm,
       "a a_scale a_zero_point? b b_scale b_zero_point? bias? y_scale? y_zero_point?",
       "alpha transA transB"},
      {"com.microsoft.QLinearAdd", binary<Function::add>, two},
      {"com.microsoft.QLinearAveragePool", windowed_pool, one,
       "auto_pad ceil_mode channels_last count_include_pad dilations kernel_shape pads strides"},
      {"com.microsoft.QLinearConcat", quantized_concat, "y_scale y_zero_point parts...", "axis"},
      {"com.microsoft.QLinearGlobalAveragePool", whole_pool, one, "channels_last"},
      {"com.microsoft.QLinearLeakyRelu", leaky_relu, one, "alpha"},
      {"com.microsoft.QLinearMul", binary<Function::mul>, two},
      {"com.microsoft.QLinearSigmoid", sigmoid, one},
      {"com.microsoft.QLinearSoftmax", quantized_softmax, one, "axis opset"},
      {"com.microsoft.QLinearWhere", quantized_where,
       "condition a a_scale a_zero_point? b b_scale b_zero_point? y_scale y_zero_point?"},
  };
}

}  // namespace keirin::detail::onnx
