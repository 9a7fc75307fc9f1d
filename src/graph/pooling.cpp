// Pooling and resampling, and their gradients.
#include "src/graph/shape_rules.hpp"

namespace keirin {
namespace detail {
namespace {

Type index_type(const Window& window) { return window.size.product() < 256 ? u8 : s32; }

Dims resized(const Tensor& image, const Dims& space) {
  return image_dims(image.dims()[0], image.dims()[1], space);
}

Pool pool_of(const PoolOptions& options) {
  const Dims& stride = options.stride.empty() ? options.window : options.stride;
  return {options.mode,
          with_defaults(
              {options.window, stride, options.dilation, options.padding, options.padding_end}),
          options.ceil_mode};
}

void check_resampling(const Builder& builder, const Dims& from, const Dims& to) {
  if (from.contains(0) && !to.contains(0)) {
    builder.fail("an image of size {} has nothing to fill size {} with", to_string(from),
                 to_string(to));
  }
}

}  // namespace

Outputs outputs_of(const Pool& pool, Call& call) {
  const Tensor x = call[Role::x];
  const Dims dims = resized(x, slide_over(call.builder, x, pool.window, pool.ceil_mode));
  if (pool.mode != PoolMode::max) return {{Role::result, widest_float({x.type()}), dims}};
  return {{Role::result, x.type(), dims}, {Role::indices, index_type(pool.window), dims}};
}

Outputs outputs_of(const PoolGradient& gradient, Call& call) {
  const Builder& builder = call.builder;
  const auto& [mode, window, ceil_mode] = gradient.forward;
  const Tensor dy = call[Role::dy];
  check_window(builder, dy, window);
  check_size(builder, dy, gradient.input_size);
  builder.expect_dims("dy", dy,
                      resized(dy, window_positions(window, gradient.input_size, ceil_mode)));
  if (mode == PoolMode::max) {
    const Tensor indices = call.with_dims(Role::indices, dy.dims());
    if (indices.type() != index_type(window)) {
      builder.fail("indices {} must be {}, got {}", builder.describe(indices),
                   name_of(index_type(window)), name_of(indices.type()));
    }
  }
  return {{Role::result, widest_float({dy.type()}), resized(dy, gradient.input_size)}};
}

Outputs outputs_of(const Resample& resample, Call& call) {
  const Tensor x = call[Role::x];
  check_size(call.builder, x, resample.size);
  check_resampling(call.builder, x.dims().from(2), resample.size);
  return {{Role::result, widest_float({x.type()}), resized(x, resample.size)}};
}

Outputs outputs_of(const ResampleGradient& gradient, Call& call) {
  const Tensor dy = call[Role::dy];
  check_size(call.builder, dy, gradient.input_size);
  check_resampling(call.builder, gradient.input_size, dy.dims().from(2));
  return {{Role::result, widest_float({dy.type()}), resized(dy, gradient.input_size)}};
}

}  // namespace detail

using detail::Builder;

Tensor pool(const Tensor& x, const PoolOptions& options) {
  Builder builder("pool", x);
  const Tensor y = builder.add_operation(detail::pool_of(options), {{Role::x, x}});
  return options.mode == PoolMode::max ? builder.converted(y, x.type()) : y;
}

PoolResult max_pool_with_indices(const Tensor& x, const PoolOptions& options) {
  Builder builder("max_pool_with_indices", x);
  const Tensor y = builder.add_operation(detail::pool_of(options), {{Role::x, x}});
  const OptionalTensor indices = builder.output_beside(y, Role::indices);
  if (!indices) builder.fail("an average of {} has no indices", builder.describe(x));
  return {builder.converted(y, x.type()), *indices};
}

Tensor pool_gradient(const Tensor& dy, const Dims& size, const PoolOptions& options,
                     const OptionalTensor& indices) {
  return Builder("pool_gradient", dy)
      .add_operation(PoolGradient{detail::pool_of(options), size},
                     {{Role::dy, dy}, {Role::indices, indices}});
}

Tensor resample(const Tensor& x, const Dims& size, ResampleMode mode) {
  return Builder("resample", x).add_operation(Resample{mode, size}, {{Role::x, x}});
}

Tensor resample_gradient(const Tensor& dy, const Dims& size, ResampleMode mode) {
  return Builder("resample_gradient", dy)
      .add_operation(ResampleGradient{mode, size}, {{Role::dy, dy}});
}

}  // namespace keirin
