// Pooling and resampling.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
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
  Pool::bind<Tensor, Shape, OptionalTensor>(
      module, "pool_gradient",
      [](const Tensor& dy, const Shape& size, const OptionalTensor& indices,
         const PoolOptions& options) { return pool_gradient(dy, size, options, indices); },
      "`size` is the forward input's spatial dimensions. Max pooling needs its indices.", fields,
      "dy"_a, "size"_a, optional_field("indices"));
  module.def("resample", &resample, "x"_a, "size"_a, "mode"_a,
             "Resizes the spatial axes to `size`, with half-pixel centres.");
  module.def("resample_gradient", &resample_gradient, "dy"_a, "size"_a, "mode"_a,
             "`size` is the forward input's spatial dimensions.");
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings
