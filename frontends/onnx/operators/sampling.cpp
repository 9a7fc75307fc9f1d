// Sampling an image at given places.
#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

Results sample_grid(const Call& call) {
  using enum GridPadding;
  using enum ResampleMode;
  const Tensor x = call["x"];
  if (is_integer(x.type())) refuse(fmt::format("an image of {}", name_of(x.type())));
  return grid_sample(
      x, call["grid"],
      {call.choice<ResampleMode>("mode", {{"linear", linear},
                                          {"bilinear", linear},
                                          {"nearest", nearest},
                                          {"cubic", cubic},
                                          {"bicubic", cubic}}),
       call.choice<GridPadding>("padding_mode",
                                {{"zeros", zeros}, {"border", border}, {"reflection", reflection}}),
       call.flag("align_corners")});
}

/// Each coordinate of a point is a row of theta times the point's place in the image.
Results affine_grid(const Call& call) {
  const Tensor theta = widened(call["theta"]);
  const Shape size(call.sizes("size"));
  const Shape space = size.from(2);
  const int axes = space.size();
  if (axes < 2 || theta.shape() != Shape{size[0], axes, axes + 1}) {
    fail("theta {} does not fit the size {}", to_string(theta.shape()), to_string(size));
  }
  const auto column = [&](int index) {
    return reshape(slice(theta, 2, index, index + 1),
                   joined({{size[0]}, Shape::filled(axes, 1), {axes}}));
  };
  const auto number = [&](Size value) { return convert(call.scalar_of(value), theta.type()); };
  Tensor grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Size length = space[axis];
    const bool aligns = call.flag("align_corners");
    const Tensor steps = convert(call.positions(length), theta.type());
    const Tensor places =
        linear(steps, 2, aligns ? 0 : 1) / number(aligns ? std::max<Size>(length - 1, 1) : length);
    grid = grid + column(axes - 1 - axis) * along(linear(places, 1, -1), axis + 1, axes + 2);
  }
  return stored(grid, call["theta"].type());
}

Results align_regions(const Call& call) {
  const bool is_aligned = call.choice<bool>(
      "coordinate_transformation_mode",
      {{"", call.node.opset >= 16}, {"half_pixel", true}, {"output_half_pixel", false}});
  return roi_align(
      call["x"], call["boxes"], call["indices"],
      {.size = {call.integer("output_height", 1), call.integer("output_width", 1)},
       .mode = call.choice<PoolMode>("mode", {{"avg", PoolMode::average}, {"max", PoolMode::max}}),
       .samples = call.integer("sampling_ratio", 0),
       .scale = call.number("spatial_scale", 1),
       .aligned = is_aligned});
}

}  // namespace

std::vector<Operator> sampling_operators() {
  return {
      {"AffineGrid", affine_grid, "theta size!", "align_corners"},
      {"GridSample", sample_grid, "x grid", "align_corners mode padding_mode"},
      {"RoiAlign", align_regions, "x boxes indices",
       "coordinate_transformation_mode mode output_height output_width sampling_ratio "
       "spatial_scale"},
  };
}

}  // namespace keirin::detail::onnx
