// Softmax and reductions.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  bind_enumeration<SoftmaxForm>(module, "SoftmaxForm",
                                "With `inf_as_zero`, a row of -inf gives zeros, not NaN.");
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

const Operations registered(bind);

}  // namespace
}  // namespace bindings
