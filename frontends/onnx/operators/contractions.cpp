// Convolutions and matrix products.
#include <cmath>

#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

ConvOptions options_of(const Call& call, const Window& window, const OptionalTensor& bias) {
  return {window.stride,      window.dilation,          window.padding,
          window.padding_end, call.integer("group", 1), bias};
}

Results plain_convolution(const Call& call) {
  check_same_types(call["x"], call["w"]);
  return convolution(call, call["x"], call["w"], call.optional("bias"));
}

Results transposed_convolution(const Call& call) {
  const Tensor x = call["x"];
  check_same_types(x, call["w"]);
  const Shape space = space_of_image(x);
  const Dims taps = fix(call["w"].shape().from(2));
  Window window = window_over(call, space, taps);
  const Dims extra = call.integers("output_padding");
  const Dims wanted = call.integers("output_shape");
  for (const Dims& list : {extra, wanted}) {
    if (list.empty() || list.size() >= space.size()) continue;
    fail("{} has too few entries for {} spatial axes", to_string(list), space.size());
  }
  const bool is_same = call.node.word("auto_pad", "").starts_with("SAME");
  Shape sizes;
  for (int axis = 0; axis < space.size(); ++axis) {
    const std::int64_t stride = window.stride[axis];
    const Size reach =
        (space[axis] - 1) * stride + (Size(taps[axis]) - 1) * window.dilation[axis] + 1;
    const Size whole = reach + (extra.empty() ? 0 : extra[axis]);
    Size first = window.padding[axis];
    Size size = whole - first - window.padding_end[axis];
    if (!wanted.empty() || is_same) {
      size = wanted.empty() ? space[axis] * stride : wanted[wanted.size() - space.size() + axis];
      first = padding_before(call, std::max<Size>(whole - size, 0));
    }
    // Any end padding within a stride of the least gives this size; engines like it symmetric.
    const Size least = reach - first - size;
    sizes.push_back(size);
    window.padding[axis] = first.fix();
    window.padding_end[axis] = std::min(std::max(first, least), least + stride - 1).fix();
  }
  return conv_transposed(x, call["w"], options_of(call, window, call.optional("bias")), sizes);
}

Results causal_convolution(const Call& call) {
  const Tensor x = call["x"];
  const Shape shape = shape_of_rank(x, 3);
  const std::int64_t dilation = call.integer("dilation", 1);
  const Size history = (shape_of_rank(call["w"], 3)[2] - 1) * dilation;
  const Shape state = {shape[0], shape[1], history};
  const Tensor past = call.has("past") ? call["past"] : call.filled(x.type(), 0, state);
  if (past.shape() != state)
    fail("the state must be {}, got {}", to_string(state), to_string(past.shape()));
  const bool activates =
      call.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}});
  if (shape[2] == 0) return {x, past};
  const Tensor samples = concat({past, x}, 2);
  const Tensor y =
      conv(samples, call["w"],
           {.dilation = {dilation}, .groups = shape[1].fix(), .bias = call.optional("bias")});
  return {activates ? apply(Function::swish, y) : y,
          slice(samples, 2, shape[2], shape[2] + history)};
}

Results matrix_product(const Call& call) {
  check_same_types(call["a"], call["b"]);
  return stored(product(call["a"], call["b"]), call["a"].type());
}

Results plain_gemm(const Call& call) {
  check_same_types(call["a"], call["b"]);
  return gemm(call, call["a"], call["b"], call.optional("c"), call.number("beta", 1));
}

}  // namespace

Tensor convolution(const Call& call, const Tensor& x, const Tensor& w, const OptionalTensor& bias) {
  const Window window = window_over(call, space_of_image(x), fix(w.shape().from(2)));
  return conv(x, w, options_of(call, window, bias));
}

Tensor product(const Tensor& a, const Tensor& b, const Matmul& options) {
  if (b.rank() == 1) {
    const Tensor y = product(a, along(b, 0, 2), options);
    return reshape(y, part_of(y.shape(), 0, y.rank() - 1));
  }
  if (a.rank() == 1) {
    const Tensor y = matmul(along(a, 1, 2), b, options);
    return reshape(y, replaced(y.shape(), y.rank() - 2, {}));
  }
  return matmul(a, b, options);
}

Tensor swap_last_axes(const Tensor& x) {
  if (x.rank() < 2) return x;
  Dims axes = axes_from(0, x.rank());
  std::swap(axes[x.rank() - 2], axes[x.rank() - 1]);
  return transpose(x, axes);
}

Tensor gemm(const Call& call, const Tensor& a, const Tensor& b, const OptionalTensor& c,
            double beta) {
  // No step fuses with a product of constants, so it would be rounded to 16 bits before them.
  const bool is_folded = call.operand("a").is_constant && call.operand("b").is_constant;
  const auto factor = [&](const Tensor& x, std::string_view flag) {
    const Tensor wide = is_folded ? widened(x) : x;
    return call.flag(flag) ? swap_last_axes(wide) : wide;
  };
  const Tensor left = factor(a, "transA");
  Tensor y = stored(product(left, factor(b, "transB")), left.type());

  // With a fraction the two terms meet in floats, so neither may wrap on its way there.
  const double alpha = call.number("alpha", 1);
  const bool has_fraction = alpha != std::floor(alpha) || (c && beta != std::floor(beta));
  const auto scaled = [&](const Tensor& x, double number) {
    return with_number(has_fraction ? in_floats(x) : x, Function::mul, number);
  };
  if (alpha != 1) y = scaled(y, alpha);
  if (c && beta != 0) y = y + (beta == 1 ? *c : scaled(widened(*c), beta));
  return stored(y, a.type());
}

std::vector<Operator> contraction_operators() {
  return {
      {"CausalConvWithState", causal_convolution, "x w bias? past?", "activation dilation",
       Flow::opaque, 2},
      {"Conv", plain_convolution, "x w bias?",
       "auto_pad dilations group kernel_shape pads strides"},
      {"ConvTranspose", transposed_convolution, "x w bias?",
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
      {"Gemm", plain_gemm, "a b c?", "alpha beta transA transB"},
      {"MatMul", matrix_product, "a b"},
  };
}

}  // namespace keirin::detail::onnx
