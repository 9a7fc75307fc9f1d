// Sampling an image at the points of a grid, and its gradient.
#include "src/graph/definition.hpp"
#include "src/graph/interpolation.hpp"
#include "src/graph/sampling.hpp"
#include "src/graph/window.hpp"

namespace keirin {
namespace detail {
namespace {

Shape sampled_dims(const Builder& builder, const Tensor& x, const Tensor& grid) {
  const Shape space = space_of(builder, x);
  if (grid.rank() != x.rank() || grid.shape()[0] != x.shape()[0] ||
      grid.shape().back() != space.size()) {
    builder.fail("the grid {} is not [{}, outputs along {} axes, {}], as the image {} needs",
                 builder.describe(grid), x.shape()[0], space.size(), space.size(),
                 builder.describe(x));
  }
  const Shape points = grid.shape();
  const Shape size{std::span(points).subspan(1, space.size())};
  check_fillable(builder, space, size);
  return resized(x, size);
}

Outputs grid_sample_outputs(Call& call) {
  const Tensor x = call[Role::x];
  const Shape dims = sampled_dims(call.builder, x, call[Role::grid]);
  return {{Role::result, widest_float({x.type()}), dims}};
}

Outputs grid_sample_gradient_outputs(Call& call) {
  const Tensor x = call[Role::x];
  const Tensor grid = call[Role::grid];
  const Tensor dy = call.with_dims(Role::dy, sampled_dims(call.builder, x, grid));
  return {{Role::result, widest_float({x.type(), dy.type()}), x.shape()},
          {Role::dgrid, widest_float({grid.type(), dy.type()}), grid.shape()}};
}

void differentiate_grid_sample(Backward& step) {
  Once gradient(step.builder, [&] {
    return step.builder.add_operation(
        GridSampleGradient{step.as<GridSample>()},
        {{Role::x, step[Role::x]}, {Role::grid, step[Role::grid]}, {Role::dy, step.dy}});
  });
  step.give(Role::x, gradient[Role::result]);
  step.give(Role::grid, gradient[Role::dgrid]);
}

/// Most points lie inside the image, and some in the padding.
std::optional<ValidValues> valid_points(const Problem& /*problem*/, Role role) {
  if (role != Role::grid) return std::nullopt;
  return ValidValues{-1.25, 1.25};
}

}  // namespace

const Definition grid_sample_definition = {.outputs = grid_sample_outputs,
                                           .differentiate = differentiate_grid_sample,
                                           .images = {Role::x, Role::result, Role::extra},
                                           .valid_values = valid_points};

const Definition grid_sample_gradient_definition = {
    .outputs = grid_sample_gradient_outputs,
    .images = {Role::x, Role::dy, Role::result, Role::extra},
    .valid_values = valid_points};

}  // namespace detail

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSample& options) {
  detail::Builder builder("grid_sample", x);
  return builder.add_operation(options, {{Role::x, sampled_image(builder, x)},
                                         {Role::grid, coordinates_for(builder, x, grid)}});
}

}  // namespace keirin
