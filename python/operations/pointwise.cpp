// Pointwise functions, conversion and quantisation.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

Tensor apply(Function function, const Tensor& a, const OptionalTensor& b, const OptionalTensor& c,
             std::optional<double> alpha, std::optional<double> beta, Form form) {
  std::vector<Tensor> arguments = {a};
  if (b) arguments.push_back(*b);
  if (c) arguments.push_back(*c);
  const Formula usual{function};
  return pointwise({function, alpha.value_or(usual.alpha), beta.value_or(usual.beta), form},
                   arguments);
}

void bind(nb::module_& module) {
  bind_enumeration<Form>(
      module, "Form",
      "What to compute of a function f: f(x), or its derivative from x or from f(x).");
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

const Operations registered(bind);

}  // namespace
}  // namespace bindings
