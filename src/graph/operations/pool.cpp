// Pooling and its gradient.
#include "src/graph/definition.hpp"
#include "src/graph/window.hpp"

namespace keirin {
namespace detail {
namespace {

Type index_type(const Window& window) { return window.size.product() < 256 ? u8 : s32; }

Pool pool_of(const PoolOptions& options) {
  const Dims& stride = options.stride.empty() ? options.window : options.stride;
  return {options.mode,
          with_defaults(
              {options.window, stride, options.dilation, options.padding, options.padding_end}),
          options.ceil_mode};
}

Outputs pool_outputs(Call& call) {
  const auto& pool = call.as<Pool>();
  const Tensor x = call[Role::x];
  const Shape dims = resized(x, slide_over(call.builder, x, pool.window, pool.ceil_mode));
  if (pool.mode != PoolMode::max) return {{Role::result, widest_float({x.type()}), dims}};
  return {{Role::result, x.type(), dims}, {Role::indices, index_type(pool.window), dims}};
}

Outputs pool_gradient_outputs(Call& call) {
  const Builder& builder = call.builder;
  const auto& gradient = call.as<PoolGradient>();
  const auto& [mode, window, ceil_mode] = gradient.forward;
  const Tensor dy = call[Role::dy];
  check_window(builder, dy, window);
  const Shape size = call.sizes(gradient.input_size);
  check_size(builder, dy, size);
  builder.expect_dims("dy", dy, resized(dy, window_positions(window, size, ceil_mode)));
  if (mode == PoolMode::max) {
    const Tensor indices = call.with_dims(Role::indices, dy.shape());
    if (indices.type() != index_type(window)) {
      builder.fail("indices {} must be {}, got {}", builder.describe(indices),
                   name_of(index_type(window)), name_of(indices.type()));
    }
  }
  return {{Role::result, widest_float({dy.type()}), resized(dy, size)}};
}

void differentiate_pool(Backward& step) {
  const auto& pool = step.as<Pool>();
  step.give(Role::x, [&] {
    const Shape size = step[Role::x].shape().from(2);
    return step.builder.add_operation(
        PoolGradient{pool, hints_of(size)},
        {{Role::dy, step.dy}, {Role::indices, step.find(Role::indices)}}, size);
  });
}

void differentiate_pool_gradient(Backward& step) {
  const auto& gradient = step.as<PoolGradient>();
  if (gradient.forward.mode == PoolMode::max) step.refuse(Role::dy, "the gradient of max pooling");
  step.give(Role::dy,
            [&] { return step.builder.add_operation(gradient.forward, {{Role::x, step.dy}}); });
}

Type pooled_type(const Problem& problem) {
  const Type type = problem[Role::x].type;
  return problem.as<Pool>().mode == PoolMode::max ? type : arithmetic_type(widest_float({type}));
}

/// A tap of the window at `position` that lies inside the input, or -1 if there is none.
std::int64_t tap_inside(const PoolGradient& pool, const Dims& dims, std::int64_t position,
                        std::uint32_t random) {
  const Window& window = pool.forward.window;
  std::int64_t index = 0;
  std::int64_t pitch = 1;
  for (int axis = window.size.size() - 1; axis >= 0; --axis) {
    const std::int64_t start =
        position % dims[axis + 2] * window.stride[axis] - window.padding[axis];
    const std::int64_t dilation = window.dilation[axis];
    const auto taps_before = [&](std::int64_t coordinate) {
      return std::clamp<std::int64_t>((coordinate - start + dilation - 1) / dilation, 0,
                                      window.size[axis]);
    };
    const std::int64_t inside = taps_before(pool.input_size[axis]) - taps_before(0);
    if (inside == 0) return -1;
    index += pitch * (taps_before(0) + random % inside);
    random /= inside;
    pitch *= window.size[axis];
    position /= dims[axis + 2];
  }
  return index;
}

std::optional<ValidValues> valid_indices(const Problem& problem, Role role) {
  if (role != Role::indices) return std::nullopt;
  return ValidValues{.at = [pool = problem.as<PoolGradient>(), spec = problem[role]](
                               std::int64_t position, std::uint32_t random) {
    const std::int64_t tap = tap_inside(pool, spec.dims, position, random);
    return tap < 0 && spec.type == u8 ? highest_of(u8) : static_cast<double>(tap);
  }};
}

}  // namespace

const Definition pool_definition = {.outputs = pool_outputs,
                                    .differentiate = differentiate_pool,
                                    .anchor_type = pooled_type,
                                    .images = {Role::x, Role::indices, Role::result, Role::extra}};

const Definition pool_gradient_definition = {
    .outputs = pool_gradient_outputs,
    .resize = resize_space<PoolGradient, &PoolGradient::input_size>,
    .differentiate = differentiate_pool_gradient,
    .images = {Role::dy, Role::indices, Role::result, Role::extra},
    .valid_values = valid_indices};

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

Tensor pool_gradient(const Tensor& dy, const Shape& size, const PoolOptions& options,
                     const OptionalTensor& indices) {
  return Builder("pool_gradient", dy)
      .add_operation(PoolGradient{detail::pool_of(options), hints_of(size)},
                     {{Role::dy, dy}, {Role::indices, indices}}, size);
}

}  // namespace keirin
