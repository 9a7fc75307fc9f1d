// Convolution and matmul.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  using Conv = Keywords<ConvOptions, Dims, Dims, Dims, Dims, std::int64_t, OptionalTensor>;
  const std::tuple fields(nb::kw_only(), dims_field("stride"), dims_field("dilation"),
                          dims_field("padding"), dims_field("padding_end"), "groups"_a = 1,
                          optional_field("bias"));
  Conv::bind<Tensor, Tensor>(
      module, "conv", &conv,
      "Convolves x with w [outputs, inputs / groups, taps...].\n\n"
      "A list has one entry for each spatial axis. `padding_end` is `padding` by default.",
      fields, "x"_a, "w"_a);
  Conv::bind<Tensor, Tensor, Shape>(
      module, "conv_transposed",
      [](const Tensor& x, const Tensor& w, const Shape& size, const ConvOptions& options) {
        return conv_transposed(x, w, options, size);
      },
      "The gradient with respect to a convolution's input, where x is that of its result.\n\n"
      "`size` is the result's spatial dimensions, by default the smallest that fit.",
      fields, "x"_a, "w"_a, dims_field("size"));
  Conv::bind<Tensor, Tensor, Dims>(module, "conv_weight_gradient", &conv_weight_gradient,
                                   "The gradient with respect to a convolution's weights.", fields,
                                   "x"_a, "dy"_a, "w_dims"_a);
  Keywords<Matmul, bool>::bind<Tensor, Tensor>(
      module, "matmul", &matmul,
      "Of rank 2 or more. Batch dimensions broadcast.\n\n"
      "`byte_activations` is as in `Numerics`, for this product alone.",
      std::tuple(nb::kw_only(), "byte_activations"_a = false), "x"_a, "w"_a);
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings
