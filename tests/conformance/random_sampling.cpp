// Random interpolations, grid samplings and RoI aligns, and their gradients.
#include "tests/conformance/random_graph.hpp"

namespace keirin::test {
namespace {

Dims followed_by_space(Dims dims, Dice& dice, int axes) {
  for (int axis = 0; axis < axes; ++axis) {
    dims.push_back(dice.between(1, axes == 1 ? 300 : axes == 2 ? 18 : 6));
  }
  return dims;
}

/// The gradient of `x`, of which `y` is made.
std::vector<Tensor> gradients_of(Tensors& tensors, const Tensor& y, const std::vector<Tensor>& x) {
  return tensors.graph.gradients({{y, tensors.input(y.type(), y.dims())}}, x);
}

Tensor interpolation(Drawing& drawing, OpKind kind) {
  Dice& dice = drawing.dice;
  Tensors& tensors = drawing.tensors;
  const int axes = dice.pick({1, 2, 2, 3});
  const std::int64_t channels = dice.one_in(3) ? dice.between(1, 3) : drawing.wide();
  const Dims dims = followed_by_space({drawing.narrow(), channels}, dice, axes);
  Dims size = followed_by_space({}, dice, axes);
  InterpolateOptions options = {.mode = dice.up_to(ResampleMode::cubic),
                                .coordinates = dice.up_to(Coordinates::align_corners),
                                .rounding = dice.up_to(Rounding::ceil),
                                .cubic_coefficient = dice.pick({-0.75, -0.5}),
                                .antialias = dice.one_in(2),
                                .exclude_outside = dice.one_in(2)};
  for (int axis = dice.one_in(2) ? 0 : axes; axis < axes; ++axis) {
    options.scales.push_back(dice.pick({0.2, 1.0 / 3, 0.5, 0.7071, 1.0, 1.5, 2.0, 3.0}));
    size[axis] = std::max<std::int64_t>(1, dims[axis + 2] * options.scales.back());
  }
  if (options.coordinates == Coordinates::align_corners && dice.one_in(2)) {
    for (int end = 0; end < 2 * axes; ++end) options.region.push_back(dice.between(-3, 13) / 10.0);
  }
  if (kind == OpKind::interpolate) {
    const Type type = dice.one_in(20) ? dice.pick({boolean, u32, s64, u64}) : tensors.any_type();
    return interpolate(tensors.input(type, dims), size, options);
  }
  const Tensor x = tensors.floats(dims);
  return gradients_of(tensors, interpolate(x, size, options), {x})[0];
}

Tensor grid_sampling(Drawing& drawing, OpKind kind) {
  Dice& dice = drawing.dice;
  Tensors& tensors = drawing.tensors;
  const int axes = dice.pick({1, 2, 2, 3});
  const std::int64_t batch = drawing.narrow();
  const std::int64_t channels = axes < 3 && dice.one_in(20) ? 300 : drawing.wide();
  const Dims dims = followed_by_space({channels == 300 ? 1 : batch, channels}, dice, axes);
  Dims points = followed_by_space({dims[0]}, dice, axes);
  if (dice.one_in(3)) std::fill(points.begin() + 1, points.end(), dice.pick({0, 1, 1, 1, 2, 2}));
  points.push_back(axes);
  const GridSample options = {dice.up_to(ResampleMode::cubic), dice.up_to(GridPadding::reflection),
                              dice.one_in(2)};
  const bool forward = kind == OpKind::grid_sample;
  const Tensor x = tensors.input(forward ? tensors.any_type() : tensors.float_type(), dims);
  const Tensor grid = tensors.floats(points);
  Tensor y = grid_sample(x, grid, options);
  if (forward) return y;
  const std::vector<Tensor> gradients = gradients_of(tensors, y, {x, grid});
  tensors.maybe_output(gradients[1]);
  return gradients[0];
}

Tensor roi_aligning(Drawing& drawing, OpKind kind) {
  Dice& dice = drawing.dice;
  Tensors& tensors = drawing.tensors;
  const bool forward = kind == OpKind::roi_align;
  const Dims dims = followed_by_space({dice.between(1, 3), drawing.wide()}, dice, 2);
  const std::int64_t count = drawing.narrow();
  const int most_bins = dice.pick({2, 7, 7, 20});
  const RoiAlign options = {.size = {dice.between(1, most_bins), dice.between(1, most_bins)},
                            .mode = forward && dice.one_in(3) ? PoolMode::max : PoolMode::average,
                            .samples = dice.pick({0, 0, 1, 2, 3}),
                            .scale = dice.pick({1.0, 0.25, 0.3}),
                            .aligned = dice.one_in(2)};
  const Tensor x = tensors.input(forward ? tensors.any_type() : tensors.float_type(), dims);
  const Tensor boxes = tensors.floats({count, 4});
  const Tensor y = roi_align(x, boxes, tensors.input(dice.pick({s32, s64}), {count}), options);
  return forward ? y : gradients_of(tensors, y, {x})[0];
}

const Draws interpolations({OpKind::interpolate, OpKind::interpolate_gradient}, interpolation);
const Draws grid_samplings({OpKind::grid_sample, OpKind::grid_sample_gradient}, grid_sampling);
const Draws roi_aligns({OpKind::roi_align, OpKind::roi_align_gradient}, roi_aligning);

}  // namespace
}  // namespace keirin::test
