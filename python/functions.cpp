// The functions of <keirin/functions.hpp>, with the fields of their options as keyword arguments.
#include "python/bindings.hpp"

namespace bindings {
namespace {

/// The fields of an options struct: their types, in its order, and their names and defaults.
template <class Options, class... Fields>
struct Keywords {
  /// Binds `function`, which takes `Leading...` and then the options. `leading` names the former.
  template <class... Leading, class... Names>
  static void bind(nb::module_& module, const char* name, auto function, const char* doc,
                   const auto& fields, const Names&... leading) {
    const auto flattened = [function](const Leading&... arguments, const Fields&... values) {
      return function(arguments..., Options{values...});
    };
    std::apply([&](const auto&... each) { module.def(name, flattened, leading..., each..., doc); },
               fields);
  }
};

auto dims_field(const char* name) { return nb::arg(name) = Dims{}; }
auto optional_field(const char* name) { return nb::arg(name) = nb::none(); }

void bind_contractions(nb::module_& module) {
  using Conv = Keywords<ConvOptions, Dims, Dims, Dims, Dims, std::int64_t, OptionalTensor>;
  const std::tuple fields(nb::kw_only(), dims_field("stride"), dims_field("dilation"),
                          dims_field("padding"), dims_field("padding_end"), "groups"_a = 1,
                          optional_field("bias"));
  Conv::bind<Tensor, Tensor>(
      module, "conv", &conv,
      "Convolves x with w [outputs, inputs / groups, taps...].\n\n"
      "A list has one entry for each spatial axis. `padding_end` is `padding` by default.",
      fields, "x"_a, "w"_a);
  Conv::bind<Tensor, Tensor, Dims>(
      module, "conv_transposed",
      [](const Tensor& x, const Tensor& w, const Dims& size, const ConvOptions& options) {
        return conv_transposed(x, w, options, size);
      },
      "The gradient with respect to a convolution's input, where x is that of its result.\n\n"
      "`size` is the result's spatial dimensions, by default the smallest that fit.",
      fields, "x"_a, "w"_a, dims_field("size"));
  Conv::bind<Tensor, Tensor, Dims>(module, "conv_weight_gradient", &conv_weight_gradient,
                                   "The gradient with respect to a convolution's weights.", fields,
                                   "x"_a, "dy"_a, "w_dims"_a);
  module.def("matmul", &matmul, "x"_a, "w"_a, "Of rank 2 or more. Batch dimensions broadcast.");
}

void bind_pooling(nb::module_& module) {
  using Pool = Keywords<PoolOptions, PoolMode, Dims, Dims, Dims, Dims, Dims, bool>;
  const std::tuple fields(nb::kw_only(), "mode"_a = PoolMode::max, "window"_a, dims_field("stride"),
                          dims_field("dilation"), dims_field("padding"), dims_field("padding_end"),
                          "ceil_mode"_a = false);
  nb::class_<PoolResult>(module, "PoolResult", "The maxima, and their positions in their windows.")
      .def_ro("y", &PoolResult::y)
      .def_ro("indices", &PoolResult::indices);
  Pool::bind<Tensor>(module, "pool", &pool,
                     "By default `stride` is `window`, and `padding_end` is `padding`.", fields,
                     "x"_a);
  Pool::bind<Tensor>(module, "max_pool_with_indices", &max_pool_with_indices,
                     "Max pooling that also gives what its gradient needs.", fields, "x"_a);
  Pool::bind<Tensor, Dims, OptionalTensor>(
      module, "pool_gradient",
      [](const Tensor& dy, const Dims& size, const OptionalTensor& indices,
         const PoolOptions& options) { return pool_gradient(dy, size, options, indices); },
      "`size` is the forward input's spatial dimensions. Max pooling needs its indices.", fields,
      "dy"_a, "size"_a, optional_field("indices"));
  module.def("resample", &resample, "x"_a, "size"_a, "mode"_a,
             "Resizes the spatial axes to `size`, with half-pixel centres.");
  module.def("resample_gradient", &resample_gradient, "dy"_a, "size"_a, "mode"_a,
             "`size` is the forward input's spatial dimensions.");
}

void bind_reductions(nb::module_& module) {
  using Rows = Keywords<Softmax, int, SoftmaxForm>;
  const std::tuple fields("axis"_a = -1, "form"_a = SoftmaxForm::plain);
  Rows::bind<Tensor>(module, "softmax", &softmax, "Along one axis.", fields, "x"_a);
  Rows::bind<Tensor, Tensor>(module, "softmax_gradient", &softmax_gradient,
                             "From the softmax's result y and its gradient.", fields, "y"_a,
                             "dy"_a);
  Keywords<Reduce, ReduceMode, Dims, double>::bind<Tensor>(
      module, "reduce", &reduce,
      "Keeps the rank, with 1 along the axes. With no axes, each element is reduced alone.",
      std::tuple("mode"_a, "axes"_a, "power"_a = Reduce{}.power), "x"_a);
}

void bind_norms(nb::module_& module) {
  nb::class_<NormKind> kind(module, "NormKind", "Which elements share a norm's statistics.");
  nb::enum_<NormKind::Family>(kind, "Family")
      .value("layer", NormKind::Family::layer)
      .value("rms", NormKind::Family::rms)
      .value("batch", NormKind::Family::batch)
      .value("group", NormKind::Family::group);
  kind.def(nb::init<NormKind::Family, std::int64_t>(), "family"_a, "count"_a = 1,
           "`count` is the trailing axes of layer and RMS norm, or the groups.");
  nb::class_<NormResult>(module, "NormResult", "A norm's result, and its statistics.")
      .def_ro("y", &NormResult::y)
      .def_ro("mean", &NormResult::mean, "RMS norm has none.")
      .def_ro("variance", &NormResult::variance, "Biased. For RMS norm, the mean square.");
  nb::class_<NormGradients>(module, "NormGradients", "With respect to a norm's arguments.")
      .def_ro("dx", &NormGradients::dx)
      .def_ro("dscale", &NormGradients::dscale)
      .def_ro("dshift", &NormGradients::dshift);

  using Norm =
      Keywords<NormOptions, OptionalTensor, OptionalTensor, double, OptionalTensor, OptionalTensor>;
  const std::tuple fields(nb::kw_only(), optional_field("scale"), optional_field("shift"),
                          "epsilon"_a = NormOptions{}.epsilon, optional_field("mean"),
                          optional_field("variance"));
  Norm::bind<Tensor, NormKind>(module, "norm", &keirin::norm,
                               "Any norm. `mean` and `variance` give the statistics.", fields,
                               "x"_a, "kind"_a);
  Norm::bind<Tensor>(module, "layer_norm", &layer_norm, "Layer norm.", fields, "x"_a);
  Norm::bind<Tensor>(module, "rms_norm", &rms_norm, "RMS norm.", fields, "x"_a);
  Norm::bind<Tensor>(module, "batch_norm", &batch_norm,
                     "Batch norm. For inference, give `mean` and `variance`.", fields, "x"_a);
  Norm::bind<Tensor, std::int64_t>(module, "group_norm", &group_norm, "Group norm.", fields, "x"_a,
                                   "groups"_a);
  Norm::bind<Tensor, Tensor, NormKind, bool>(
      module, "norm_gradient",
      [](const Tensor& x, const Tensor& dy, NormKind which, bool given,
         const NormOptions& options) { return norm_gradient(x, dy, which, options, given); },
      "Needs the forward pass's statistics. `given_statistics` says that they were given to it.",
      fields, "x"_a, "dy"_a, "kind"_a, "given_statistics"_a = false);
}

void bind_attention(nb::module_& module) {
  nb::class_<AttentionResult>(module, "AttentionResult", "With what the gradient needs.")
      .def(nb::init<Tensor, Tensor>(), "y"_a, "log_sum_exp"_a)
      .def_ro("y", &AttentionResult::y)
      .def_ro("log_sum_exp", &AttentionResult::log_sum_exp);
  nb::class_<AttentionGradients>(module, "AttentionGradients", "With respect to the arguments.")
      .def_ro("dquery", &AttentionGradients::dquery)
      .def_ro("dkey", &AttentionGradients::dkey)
      .def_ro("dvalue", &AttentionGradients::dvalue);

  using Scores =
      Keywords<AttentionOptions, std::optional<double>, Causal, OptionalTensor, OptionalTensor>;
  const std::tuple fields(nb::kw_only(), optional_field("scale"), "causal"_a = Causal::none,
                          optional_field("mask"), optional_field("key_length"));
  Scores::bind<Tensor, Tensor, Tensor>(
      module, "attention", &attention,
      "Of query [B, H, Sq, D], key [B, Hkv, Sk, D] and value [B, Hkv, Sk, Dv].\n\n"
      "`scale` is 1 / sqrt(D) by default. `mask` is booleans that are true for the keys that\n"
      "a query sees, or numbers to add to the scores. `key_length`, s32 [B] or [1], says how many\n"
      "keys are valid in a run.",
      fields, "query"_a, "key"_a, "value"_a);
  Scores::bind<Tensor, Tensor, Tensor, AttentionResult, Tensor>(
      module, "attention_gradient", &attention_gradient, "From the forward pass's result.", fields,
      "query"_a, "key"_a, "value"_a, "forward"_a, "dy"_a);
}

Tensor apply(Function function, const Tensor& a, const OptionalTensor& b, const OptionalTensor& c,
             std::optional<double> alpha, std::optional<double> beta, Form form) {
  std::vector<Tensor> arguments = {a};
  if (b) arguments.push_back(*b);
  if (c) arguments.push_back(*c);
  const Formula usual{function};
  return pointwise({function, alpha.value_or(usual.alpha), beta.value_or(usual.beta), form},
                   arguments);
}

void bind_pointwise(nb::module_& module) {
  module.def(
      "pointwise", &apply, "function"_a, "a"_a, optional_field("b"), optional_field("c"),
      nb::kw_only(), optional_field("alpha"), optional_field("beta"), "form"_a = Form::value,
      "Applies a function of one to three arguments, which broadcast as in NumPy.\n\n"
      "`alpha` and `beta` default to the function's usual ones. `clip` needs both, and `pow`\n"
      "needs `beta`.");
  module.def("pointwise", nb::overload_cast<Function, const Tensor&, Number>(&pointwise),
             "function"_a, "a"_a, "b"_a, "A number takes the type of the tensor beside it.");
  module.def("pointwise", nb::overload_cast<Function, Number, const Tensor&>(&pointwise),
             "function"_a, "a"_a, "b"_a);
  module.def("relu", &relu, "x"_a, "max(x, 0)");
  module.def("gelu", &gelu, "x"_a, "The exact form, with erf.");
  module.def("linear", &linear, "x"_a, "factor"_a, "offset"_a = -0.0, "factor * x + offset");
  module.def("select", &keirin::select, "condition"_a, "yes"_a, "no"_a,
             "`yes` where the condition is not 0, else `no`.");
  module.def("convert", &convert, "x"_a, "type"_a,
             "Floats round to nearest even, and saturate in an integer type. Integers wrap.");

  using Quantized = Keywords<Quantization, OptionalTensor, OptionalTensor>;
  const std::tuple fields(optional_field("scale"), optional_field("zero_point"));
  Quantized::bind<Tensor>(module, "dequantize", &dequantize, "(x - zero_point) * scale, as f32.",
                          fields, "x"_a);
  Quantized::bind<Tensor, Type>(module, "quantize", &quantize,
                                "round(x / scale) + zero_point, saturated to `type`.", fields,
                                "x"_a, "type"_a);
}

void bind_rearranging(nb::module_& module) {
  module.def("concat", &concat, "parts"_a, "axis"_a, "Joins tensors along an axis.");
  module.def("gather", &gather, "x"_a, "indices"_a, "axis"_a = 0,
             "x's slices along `axis`, whose place the axes of `indices` take.");
  Keywords<PadOptions, Dims, Dims, PadMode, double>::bind<Tensor>(
      module, "pad", &pad,
      "A list has one entry for each axis; a negative one crops. `after` is `before` by default.",
      std::tuple("before"_a, dims_field("after"), "mode"_a = PadMode::constant, "value"_a = 0.0),
      "x"_a);
  module.def("reshape", &reshape, "x"_a, "dims"_a, "The same elements, in row-major order.");
  module.def("transpose", &transpose, "x"_a, "axes"_a, "Axis i of the result is `axes[i]` of x.");
  module.def("slice", &keirin::slice, "x"_a, "axis"_a, "begin"_a, "end"_a, "step"_a = 1,
             "Elements `begin` up to but not including `end`, every `step`th.");
  module.def("split", &split, "x"_a, "axis"_a, "sizes"_a,
             "Consecutive slices of these sizes, which add up to the axis.");
  module.def("broadcast", &broadcast, "x"_a, "dims"_a, "Repeats x, as in NumPy.");
}

}  // namespace

void bind_functions(nb::module_& module) {
  bind_contractions(module);
  bind_pooling(module);
  bind_reductions(module);
  bind_norms(module);
  bind_attention(module);
  bind_pointwise(module);
  bind_rearranging(module);
}

}  // namespace bindings
