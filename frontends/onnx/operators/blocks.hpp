// What the operators of one family share with those of others.
#pragma once

#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {

template <Function function>
Results unary(const Call& call) {
  return stored(apply(function, call["x"]), call["x"].type());
}

// windows.cpp
/// The spatial axes of an image that a convolution or a pool takes.
Shape space_of_image(const Tensor& x);
/// From the attributes auto_pad, pads, strides and dilations, over x's spatial axes.
Window window_over(const Call& call, const Shape& space, const Dims& taps);
/// The share of an automatic padding that comes first.
Size padding_before(const Call& call, Size total);

// contractions.cpp
Tensor convolution(const Call& call, const Tensor& x, const Tensor& w, const OptionalTensor& bias);
/// As NumPy's matmul, which takes vectors too.
Tensor product(const Tensor& a, const Tensor& b, const Matmul& options = {});
Tensor swap_last_axes(const Tensor& x);
/// With the attributes alpha, transA and transB.
Tensor gemm(const Call& call, const Tensor& a, const Tensor& b, const OptionalTensor& c,
            double beta);

// activations.cpp
/// Before opset 13, all the axes from the attribute `axis` on count as one.
Tensor softmax_of(const Call& call, const Tensor& x, std::int64_t opset);

// pooling.cpp
Tensor average_pool(const Call& call, const Tensor& x);
Tensor global_pool(const Tensor& x, ReduceMode mode);

// reductions.cpp
/// In f32 or f64.
Tensor lp_norm(const Tensor& x, const Dims& axes, double power);

// arithmetic.cpp
Tensor raised(const Tensor& x, double exponent);

// quantization.cpp
/// The names of the operands that hold a scale and a zero point, which may be absent, and the axis
/// that they run along.
struct QuantizedBy {
  std::string_view scale;
  std::string_view zero_point;
  std::int64_t axis = 1;
  std::int64_t block_size = 0;
};
Tensor dequantized(const Call& call, const Tensor& x, const QuantizedBy& by);
/// To the type of the zero point, if there is one.
Tensor quantized(const Call& call, const Tensor& x, const QuantizedBy& by, Type type = u8);

// dynamic_quantization.cpp
/// The exact product of the integers `x` and `w`, times their scales, plus any `bias`.
Tensor rescaled_product(const Call& call);

// rearranging.cpp
Tensor concatenated(const std::vector<Tensor>& parts, std::int64_t axis);
std::vector<Tensor> split_by(const Tensor& x, int axis, const Sizes& sizes);

// attention.cpp
/// As [batch, heads, sequence, head size], if it is [batch, sequence, hidden].
Tensor split_heads(const Tensor& x, std::int64_t heads);
/// Back to this rank.
Tensor merge_heads(const Tensor& y, int rank);
struct Heads {
  Tensor query;
  Tensor key;
  Tensor value;
  Size past = 0;  ///< The keys that come from a cache.
};
/// A mask to add to the scores.
Tensor hiding_unless(const Call& call, const Tensor& is_shown);
/// The scores after scaling, capping, masking and the softmax, and then the result. Of the options,
/// it takes the scale and a mask of numbers. A cap of 0 is none.
std::vector<Tensor> attention_in_steps(const Call& call, const Heads& heads,
                                       const AttentionOptions& options, double cap);
struct Rotation {
  OptionalTensor
      positions;  ///< [batch, sequence]. Without them, the tables have a row for each token.
  Size turned;    ///< The leading elements of a head that take part.
  bool is_interleaved;
};
/// The rotary embedding of split heads, by the operands `cosines` and `sines`.
Tensor rotated(const Call& call, const Tensor& x, const Rotation& rotation);

}  // namespace keirin::detail::onnx
