// Convolution in three directions, deconvolution and matmul. Convolutions are asked for with
// `convolution_auto`, so oneDNN lists Winograd first wherever it expects that to win.
#include "engines/onednn/translation.hpp"

namespace keirin::onednn {
namespace {

/// Takes a first step that adds a tensor as the bias, and returns that operand's slot, or -1.
int bias_slot(const Problem& problem) {
  if (problem.epilogue.empty()) return -1;
  const auto& [formula, arguments, type] = problem.epilogue.front();
  if (formula.function != Function::add || arguments[0] != Value{} ||
      arguments[1].source != Value::Source::operand ||
      problem.operands[arguments[1].index].access == Access::overwritten) {
    return -1;
  }
  return arguments[1].index;
}

const_dnnl_memory_desc_t bind_channel_bias(Translation& translation) {
  const int slot = bias_slot(translation.problem);
  if (slot < 0) return nullptr;
  const TensorSpec& extra = translation.problem.operands[slot].spec;
  const TensorSpec bias = without_broadcast(extra);
  const std::int64_t channels = extra.dims[1];
  if (bias.elements() != channels || bias.dims[1] != channels || !bias.has_layout(row_major)) {
    return nullptr;
  }
  return translation.bind(DNNL_ARG_BIAS, slot, {bias.type, {channels}, {1}});
}

Fusion fusion_after(const_dnnl_memory_desc_t bias, const Problem& problem) {
  // Only the integer kernels scale their result; the others would leave it to the reference.
  const bool integer = is_integer(problem[Role::x].type);
  return {.first_step = bias != nullptr ? 1 : 0, .sum = true, .result_zero_point = integer};
}

/// Some of oneDNN's kernels refuse weights that name a single group.
TensorSpec without_lone_group(const TensorSpec& weights) {
  return weights.dims[0] == 1 ? without_axis(weights, 0) : weights;
}

/// oneDNN's deconvolution counts its own outputs first, which are the convolution's inputs.
TensorSpec with_channels_swapped(TensorSpec weights) {
  std::swap(weights.dims[1], weights.dims[2]);
  std::swap(weights.strides[1], weights.strides[2]);
  return weights;
}

void dequantize_convolution(Translation& translation, bool transposed) {
  const Problem& problem = translation.problem;
  translation.dequantize(DNNL_ARG_SRC, Role::x);
  if (problem.has(Role::w_zero_point)) refuse("needs weights without a zero point");
  if (!problem.has(Role::w_scale)) return;
  const TensorSpec& scale = problem[Role::w_scale];
  const std::int64_t groups = problem[Role::w].dims[0];
  const std::int64_t channels = problem[Role::result].dims[1];
  const bool per_channel = scale.elements() == channels && scale.dims[0] == groups &&
                           scale.dims[transposed ? 2 : 1] * groups == channels;
  if (scale.elements() > 1 && !(per_channel && scale.has_layout(row_major))) {
    refuse("needs one weight scale, or one for each channel of the result");
  }
  const int channel_axes = groups > 1 ? 0b11 : 0b1;
  KEIRIN_DNNL(dnnl_primitive_attr_set_scales(translation.attributes.get(), DNNL_ARG_WEIGHTS,
                                             scale.elements() > 1 ? channel_axes : 0, 0, nullptr,
                                             data_type_of(scale.type)));
  translation.bind(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, problem.slot(Role::w_scale),
                   {scale.type, {scale.elements()}, {1}});
}

Translation forward(const Problem& problem, const Window& window, bool transposed) {
  Translation translation(problem);
  const TensorSpec& weights = problem[Role::w];
  const auto x = translation.bind(DNNL_ARG_SRC, Role::x);
  const auto w = translation.bind_open(
      DNNL_ARG_WEIGHTS, Role::w,
      without_lone_group(transposed ? with_channels_swapped(weights) : weights));
  const auto bias = bind_channel_bias(translation);
  const auto result = translation.bind(DNNL_ARG_DST, Role::result);
  dequantize_convolution(translation, transposed);
  const auto attributes = translation.fuse(fusion_after(bias, problem));
  translation.implementation =
      transposed ? KEIRIN_DESCRIBE(dnnl_deconvolution_forward_primitive_desc_create,
                                   dnnl_forward_inference, dnnl_deconvolution_direct, x, w, bias,
                                   result, window.stride.begin(), window.dilation.begin(),
                                   window.padding.begin(), window.padding_end.begin(), attributes)
                 : KEIRIN_DESCRIBE(dnnl_convolution_forward_primitive_desc_create,
                                   dnnl_forward_inference, dnnl_convolution_auto, x, w, bias,
                                   result, window.stride.begin(), window.dilation.begin(),
                                   window.padding.begin(), window.padding_end.begin(), attributes);
  return translation;
}

Window data_gradient_window(const Problem& problem) {
  return window_of(problem.as<ConvDataGradient>().window, problem[Role::result].dims,
                   problem[Role::x].dims);
}

}  // namespace

Translation convolution(const Problem& problem) {
  const Window window =
      window_of(problem.as<Conv>().window, problem[Role::x].dims, problem[Role::result].dims);
  return forward(problem, window, false);
}

Translation deconvolution(const Problem& problem) {
  return forward(problem, data_gradient_window(problem), true);
}

Translation convolution_data_gradient(const Problem& problem) {
  if (problem.operands.size() > 3 || !problem.epilogue.empty() ||
      is_integer(problem[Role::x].type)) {
    refuse("has no integers, scales or post-ops in a data gradient");
  }
  Translation translation(problem);
  const Window window = data_gradient_window(problem);
  translation.implementation = KEIRIN_DESCRIBE(
      dnnl_convolution_backward_data_primitive_desc_create, dnnl_convolution_auto,
      translation.bind(DNNL_ARG_DIFF_SRC, Role::result),
      translation.bind_open(DNNL_ARG_WEIGHTS, Role::w, without_lone_group(problem[Role::w])),
      translation.bind(DNNL_ARG_DIFF_DST, Role::x), window.stride.begin(), window.dilation.begin(),
      window.padding.begin(), window.padding_end.begin(), nullptr, translation.attributes.get());
  return translation;
}

Translation convolution_weight_gradient(const Problem& problem) {
  Translation translation(problem);
  const Window window = window_of(problem.as<ConvWeightGradient>().window, problem[Role::x].dims,
                                  problem[Role::dy].dims);
  translation.implementation =
      KEIRIN_DESCRIBE(dnnl_convolution_backward_weights_primitive_desc_create,
                      dnnl_convolution_auto, translation.bind(DNNL_ARG_SRC, Role::x),
                      translation.bind_open(DNNL_ARG_DIFF_WEIGHTS, Role::result,
                                            without_lone_group(problem[Role::result])),
                      nullptr, translation.bind(DNNL_ARG_DIFF_DST, Role::dy), window.stride.begin(),
                      window.dilation.begin(), window.padding.begin(), window.padding_end.begin(),
                      nullptr, translation.fuse());
  return translation;
}

Translation matmul(const Problem& problem) {
  Translation translation(problem);
  const auto x = translation.bind(DNNL_ARG_SRC, Role::x);
  const auto w = problem.operands[problem.slot(Role::w)].access == Access::constant
                     ? translation.bind_open(DNNL_ARG_WEIGHTS, Role::w, problem[Role::w])
                     : translation.bind(DNNL_ARG_WEIGHTS, Role::w);
  const_dnnl_memory_desc_t bias = nullptr;
  if (const int slot = bias_slot(problem); slot >= 0) {
    // The fast kernels take a bias for each column, and any other as a post-op.
    const TensorSpec spec = without_broadcast(problem.operands[slot].spec);
    const std::int64_t columns = problem[Role::result].dims.back();
    if (spec.dims.back() == columns && spec.elements() == columns && spec.has_layout(row_major)) {
      bias = translation.bind(DNNL_ARG_BIAS, slot, spec);
    }
  }
  const auto result = translation.bind(DNNL_ARG_DST, Role::result);
  translation.dequantize(DNNL_ARG_SRC, Role::x);
  translation.dequantize(DNNL_ARG_WEIGHTS, Role::w);
  translation.implementation =
      KEIRIN_DESCRIBE(dnnl_matmul_primitive_desc_create, x, w, bias, result,
                      translation.fuse(fusion_after(bias, problem)));
  return translation;
}

}  // namespace keirin::onednn
