// Quantisation, and the operators on integers, as products of dequantised operands. The planner
// reads such operands as they are stored, and sums their products exactly.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

/// A scale or zero point, shaped so that its dimensions divide x's.
Tensor spread(const Tensor& x, const Tensor& values, const QuantizedBy& by) {
  if (values.shape().product() == 1) return reshape(values, {});
  if (values.rank() > 1 && by.block_size == 0) return values;
  const int axis = axis_in(by.axis, x.rank());
  if (by.block_size == 0) return along(values, 0, x.rank() - axis);
  if (by.block_size < 0) fail("the block size {} is negative", by.block_size);
  const Size length = x.shape()[axis];
  if (length % by.block_size == 0) return values;
  // The last block is short, so each element gets a value of its own.
  const Shape shape = shape_of_rank(values, x.rank());
  const Tensor repeated = broadcast(reshape(values, replaced(shape, axis, {shape[axis], 1})),
                                    replaced(shape, axis, {shape[axis], by.block_size}));
  return slice(reshape(repeated, replaced(shape, axis, {shape[axis] * by.block_size})), axis, 0,
               length);
}

bool is_zero(const Call& call, std::string_view zero_point) {
  return !call.has(zero_point) || call.uniform(zero_point) == 0;
}

Quantization quantization_of(const Call& call, const Tensor& x, const QuantizedBy& by) {
  Quantization quantization;
  if (call.has(by.scale)) quantization.scale = spread(x, call[by.scale], by);
  if (!is_zero(call, by.zero_point)) quantization.zero_point = spread(x, call[by.zero_point], by);
  return quantization;
}

QuantizedBy as_declared(const Call& call) {
  return {"scale", "zero_point", call.integer("axis", 1), call.integer("block_size", 0)};
}

Results dequantize_linear(const Call& call) {
  return stored(dequantized(call, call["x"], as_declared(call)),
                call.type("output_dtype", call["scale"].type()));
}

Results quantize_linear(const Call& call) {
  return quantized(call, call["x"], as_declared(call), call.type("output_dtype", u8));
}

/// Without scales. If neither has a zero point, they stay integers.
std::pair<Tensor, Tensor> centred(const Call& call, std::int64_t x_axis, std::int64_t w_axis) {
  if (is_zero(call, "x_zero_point") && is_zero(call, "w_zero_point")) return {call["x"], call["w"]};
  return {dequantized(call, call["x"], {"", "x_zero_point", x_axis}),
          dequantized(call, call["w"], {"", "w_zero_point", w_axis})};
}

Results integer_matmul(const Call& call) {
  const auto [x, w] = centred(call, -2, -1);
  return convert(product(x, w), s32);
}

Results integer_convolution(const Call& call) {
  const auto [x, w] = centred(call, 1, 0);
  return convert(convolution(call, x, w, {}), s32);
}

Results quantized_matmul(const Call& call) {
  const Tensor x = dequantized(call, call["x"], {"x_scale", "x_zero_point", -2});
  const Tensor w = dequantized(call, call["w"], {"w_scale", "w_zero_point", -1});
  return quantized(call, product(x, w), {"y_scale", "y_zero_point", -2});
}

Results quantized_convolution(const Call& call) {
  const Tensor x = dequantized(call, call["x"], {"x_scale", "x_zero_point", 1});
  const Tensor w = dequantized(call, call["w"], {"w_scale", "w_zero_point", 0});
  OptionalTensor bias = call.optional("bias");
  if (bias)
    bias = dequantize(*bias, {spread(*bias, call["x_scale"] * call["w_scale"], {"", "", 0})});
  return quantized(call, convolution(call, x, w, bias), {"y_scale", "y_zero_point"});
}

}  // namespace

Tensor dequantized(const Call& call, const Tensor& x, const QuantizedBy& by) {
  return dequantize(x, quantization_of(call, x, by));
}

Tensor quantized(const Call& call, const Tensor& x, const QuantizedBy& by, Type type) {
  return quantize(x, call.has(by.zero_point) ? call[by.zero_point].type() : type,
                  quantization_of(call, x, by));
}

std::vector<Operator> quantization_operators() {
  constexpr std::string_view window = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"ConvInteger", integer_convolution, "x w x_zero_point? w_zero_point?", window},
      {"DequantizeLinear", dequantize_linear, "x scale zero_point?",
       "axis block_size output_dtype"},
      {"MatMulInteger", integer_matmul, "x w x_zero_point? w_zero_point?"},
      {"QLinearConv", quantized_convolution,
       "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point bias?", window},
      {"QLinearMatMul", quantized_matmul,
       "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point"},
      {"QuantizeLinear", quantize_linear, "x scale zero_point?",
       "axis block_size output_dtype precision saturate"},
      {"com.microsoft.DequantizeLinear", dequantize_linear, "x scale zero_point?", "axis"},
      {"com.microsoft.QuantizeLinear", quantize_linear, "x scale zero_point?", "axis"},
  };
}

}  // namespace keirin::detail::onnx
