// The norms, activations and products that ONNX Runtime's optimiser makes of several nodes. Each is
// taken apart again, and the planner fuses it in its own way.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

using Family = NormKind::Family;

/// The default of the operators that came from BERT.
constexpr double bert_epsilon = 1e-12;

Tensor with_bias(const Call& call, const Tensor& x) {
  return call.has("bias") ? x + call["bias"] : x;
}

/// The result, the mean, and the reciprocal of the deviation. The last two keep x's rank.
std::vector<Tensor> normalized(const Call& call, const Tensor& x, Family family, double epsilon) {
  const int axis = axis_in(call.integer("axis", -1), x.rank());
  const NormOptions options = {call["scale"], call.optional("shift"),
                               call.number("epsilon", epsilon)};
  const auto [y, mean, variance] = norm(x, {family, x.rank() - axis}, options);
  const Shape shape = joined({variance.shape(), Shape::filled(x.rank() - axis, 1)});
  return {stored(y, call["scale"].type()),
          mean ? reshape(*mean, shape) : call.filled(f32, 0, shape),
          reshape(raised(linear(variance, 1, options.epsilon), -0.5), shape)};
}

Results simplified_norm(const Call& call) {
  const std::vector<Tensor> results = normalized(call, call["x"], Family::rms, 1e-5);
  return {results[0], results[2]};
}

template <Family family>
Results skip_norm(const Call& call) {
  const Tensor sum = with_bias(call, widened(call["x"]) + call["skip"]);
  std::vector<Tensor> results = normalized(call, sum, family, bert_epsilon);
  results.push_back(stored(sum, call["x"].type()));
  return results;
}

/// It also gives the number of tokens that the mask shows, and the sum of the embeddings.
Results embedding_norm(const Call& call) {
  const Shape tokens = shape_of_rank(call["ids"], 2);
  const Tensor places = call.has("positions") ? gather(call["places"], call["positions"])
                                              : slice(call["places"], 0, 0, tokens[1]);
  Tensor sum = gather(call["words"], call["ids"]) + places;
  if (call.has("segment_ids")) sum = sum + gather(call["segments"], call["segment_ids"]);
  Tensor lengths = call.filled(s32, 0, {tokens[0]});
  if (call.has("mask")) {
    const Tensor counts = reduce(pointwise(Function::eq, call["mask"], 1), {ReduceMode::sum, {1}});
    lengths = reshape(convert(counts, s32), {tokens[0]});
  }
  return {normalized(call, sum, Family::layer, bert_epsilon)[0], lengths, sum};
}

template <Function function>
Results biased(const Call& call) {
  return apply(function, with_bias(call, call["x"]));
}

Results quick_gelu(const Call& call) {
  return pointwise({Function::swish, call.number("alpha", 1.702)}, {call["x"]});
}

/// By the attribute `activation`, which names one of ONNX's operators.
Tensor activated(const Call& call, const Tensor& x, double alpha, double beta) {
  if (!call.has("activation")) return x;
  using enum Function;
  return pointwise(
      call.choice<Formula>("activation", {{"Relu", {Function::relu}},
                                          {"Tanh", {tanh}},
                                          {"Sigmoid", {logistic}},
                                          {"LeakyRelu", {Function::relu, alpha}},
                                          {"Elu", {elu, alpha}},
                                          {"Clip", {clip, alpha, beta}},
                                          {"HardSigmoid", {hardsigmoid, alpha, beta}}}),
      {x});
}

Results fused_convolution(const Call& call) {
  const Tensor y = convolution(call, call["x"], call["w"], call.optional("bias"));
  std::vector<double> parameters = call.numbers("activation_params");
  parameters.resize(2);
  return activated(call, call.has("addend") ? y + call["addend"] : y, parameters[0], parameters[1]);
}

Results fused_gemm(const Call& call) {
  const Tensor y = gemm(call, call["a"], call["b"], call.optional("c"), call.number("beta", 1));
  return activated(call, y, call.number("activation_alpha", 0), call.number("activation_beta", 0));
}

/// With its flag set, a factor has its rows first and its batch axes after them.
Results fused_matmul(const Call& call) {
  const auto factor = [&](const Tensor& x, std::string_view flag) {
    if (!call.flag(flag)) return x;
    if (x.rank() < 3) fail("{} needs a batch, got {}", flag, to_string(x.shape()));
    Dims axes = axes_from(0, x.rank());
    std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
    return transpose(x, axes);
  };
  return gemm(call, factor(call["a"], "transBatchA"), factor(call["b"], "transBatchB"), {}, 0);
}

}  // namespace

std::vector<Operator> fused_operators() {
  return {
      {"SimplifiedLayerNormalization", simplified_norm, "x scale", "axis epsilon stash_type",
       Flow::opaque, 2},
      {"com.microsoft.BiasGelu", biased<Function::gelu_erf>, "x bias"},
      {"com.microsoft.EmbedLayerNormalization", embedding_norm,
       "ids segment_ids? words places segments? scale shift mask? positions?",
       "epsilon mask_index_type", Flow::opaque, 3},
      {"com.microsoft.FastGelu", biased<Function::gelu_tanh>, "x bias?"},
      {"com.microsoft.FusedConv", fused_convolution, "x w bias? addend?",
       "activation activation_params auto_pad dilations group kernel_shape pads strides"},
      {"com.microsoft.FusedGemm", fused_gemm, "a b c?",
       "activation activation_alpha activation_beta alpha beta transA transB"},
      {"com.microsoft.FusedMatMul", fused_matmul, "a b",
       "alpha transA transB transBatchA transBatchB"},
      {"com.microsoft.Gelu", biased<Function::gelu_erf>},
      {"com.microsoft.QuickGelu", quick_gelu, "x", "alpha"},
      {"com.microsoft.SkipLayerNormalization", skip_norm<Family::layer>,
       "x skip scale shift? bias?", "epsilon", Flow::opaque, 4},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm<Family::rms>,
       "x skip scale bias?", "epsilon", Flow::opaque, 4},
  };
}

}  // namespace keirin::detail::onnx
