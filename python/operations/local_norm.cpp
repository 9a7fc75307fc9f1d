// Local response normalisation.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  using Options = Keywords<LocalNorm, std::int64_t, double, double, double, bool>;
  const LocalNorm usual;
  const std::tuple fields("size"_a = usual.size, "alpha"_a = usual.alpha, "beta"_a = usual.beta,
                          "bias"_a = usual.bias, "within_channel"_a = usual.within_channel);
  Options::bind<Tensor>(module, "local_norm", &local_norm,
                        "x / (bias + alpha * the mean square over a window) ** beta.", fields,
                        "x"_a);
  Options::bind<Tensor, Tensor>(module, "local_norm_gradient", &local_norm_gradient,
                                "With respect to x.", fields, "x"_a, "dy"_a);
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings
