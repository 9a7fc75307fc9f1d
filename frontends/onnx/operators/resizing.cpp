// Resize, and its older form Upsample.
#include <cmath>

#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

constexpr int spatial_axes = 3;

/// What happens along one axis.
struct Stretch {
  Size size;
  std::optional<double> scale = {};  ///< By default it is the ratio of the sizes.
  double start = 0;                  ///< Of the region.
  double end = 1;
  bool is_listed = false;
};

/// In f32, as PyTorch and ONNX Runtime do it. An exact product stays a formula, which needs no
/// kernel.
Size scaled(const Call& call, Size old, double scale) {
  constexpr double largest_scale = 0x1p30;
  if (!(scale > 0 && scale <= largest_scale)) fail("the scale {} is out of range", scale);
  constexpr std::int64_t unit = 64;
  constexpr std::int64_t exact_in_f32 = std::int64_t{1} << 24;
  if (scale * unit == std::floor(scale * unit)) {
    auto numerator = static_cast<std::int64_t>(scale * unit);
    const std::int64_t common = std::min(numerator & -numerator, unit);
    numerator /= common;
    if (old * numerator <= exact_in_f32) return old * numerator / (unit / common);
  }
  const Tensor product = convert(call.scalar_of(old), f32) * call.scalar(f32, scale);
  const Size size = call.trace.sizes_in(convert(apply(Function::floor, product), s64)).front();
  if (size > std::int64_t{1} << 56)
    fail("the scale {} is too large for an axis of {}", scale, old.hint());
  return size;
}

void stretch_to_sizes(const Call& call, const Dims& axes, const Sizes& sizes,
                      std::vector<Stretch>& all) {
  const int policy = call.choice<int>("keep_aspect_ratio_policy",
                                      {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  if (policy == 0) {
    for (int index = 0; index < axes.size(); ++index) all[axes[index]].size = sizes[index];
    return;
  }
  std::vector<double> ratios;
  for (int index = 0; index < axes.size(); ++index) {
    const auto wanted = static_cast<double>(sizes[index].fix());
    const auto old = static_cast<double>(all[axes[index]].size.fix());
    ratios.push_back(wanted != 0 && old != 0 ? wanted / old : 1);
  }
  const double scale = policy < 0 ? std::ranges::min(ratios) : std::ranges::max(ratios);
  for (const std::int64_t axis : axes) {
    const double size = std::floor(static_cast<double>(all[axis].size.fix()) * scale + 0.5);
    if (!(size >= 0 && size < 0x1p56)) fail("an axis cannot have {} elements", size);
    all[axis].size = static_cast<std::int64_t>(size);
    all[axis].scale = scale;
  }
}

/// One for each of x's axes.
std::vector<Stretch> stretches_of(const Call& call, bool is_old, bool crops) {
  const Shape shape = call["x"].shape();
  std::vector<Stretch> all;
  for (const Size size : shape) all.push_back({size});
  Dims axes = call.integers("axes");
  if (axes.empty()) axes = axes_from(0, shape.size());
  for (std::int64_t& axis : axes) {
    axis = axis_in(axis, shape.size());
    all[axis].is_listed = true;
  }
  if (const Sizes sizes = call.sizes("sizes"); !sizes.empty() && std::ssize(sizes) == axes.size()) {
    stretch_to_sizes(call, axes, sizes, all);
  } else {
    // In opset 10, the scales came where the region now does.
    const std::vector<double> scales = call.numbers(is_old && call.has("roi") ? "roi" : "scales");
    if (std::ssize(scales) != axes.size()) fail("needs scales or sizes for {} axes", axes.size());
    for (int index = 0; index < axes.size(); ++index) {
      all[axes[index]].size = scaled(call, shape[axes[index]], scales[index]);
      all[axes[index]].scale = scales[index];
    }
  }
  if (!crops || !call.has("roi")) return all;
  const std::vector<double> region = call.numbers("roi");
  if (std::ssize(region) != 2 * axes.size()) fail("needs a region for {} axes", axes.size());
  for (int index = 0; index < axes.size(); ++index) {
    all[axes[index]].start = region[index];
    all[axes[index]].end = region[axes.size() + index];
  }
  return all;
}

InterpolateOptions options_of(const Call& call, bool is_old) {
  using enum Coordinates;
  using enum ResampleMode;
  InterpolateOptions options = {
      .mode = call.choice<ResampleMode>(
          "mode",
          {{"nearest", nearest}, {"linear", linear}, {"bilinear", linear}, {"cubic", cubic}}),
      .coordinates = call.choice<Coordinates>("coordinate_transformation_mode",
                                              {{"half_pixel", half_pixel},
                                               {"half_pixel_symmetric", half_pixel_symmetric},
                                               {"pytorch_half_pixel", pytorch_half_pixel},
                                               {"tf_half_pixel_for_nn", half_pixel_edge},
                                               {"asymmetric", asymmetric},
                                               {"align_corners", align_corners},
                                               {"tf_crop_and_resize", align_corners}}),
      .rounding =
          call.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::half_down},
                                                 {"round_prefer_ceil", Rounding::half_up},
                                                 {"floor", Rounding::floor},
                                                 {"ceil", Rounding::ceil}}),
      .cubic_coefficient = call.number("cubic_coeff_a", -0.75),
      .antialias = call.flag("antialias"),
      .exclude_outside = call.flag("exclude_outside")};
  if (is_old) {
    options.coordinates = asymmetric;
    options.rounding = Rounding::floor;
  }
  return options;
}

/// Whether its size is fixed, and so small that f32 places a point to about 1e-5 of a pixel.
bool is_table(const Tensor& image) {
  constexpr int longest_side = 128;
  return std::ranges::all_of(image.shape().from(2),
                             [](Size side) { return side.is_fixed() && side <= longest_side; });
}

/// Whether the size is symbolic, and cubic grid sampling gives what these options do.
bool suits_grid(const Tensor& image, const Shape& size, const InterpolateOptions& options) {
  const bool is_plain_cubic = options.mode == ResampleMode::cubic && options.scales.empty() &&
                              options.cubic_coefficient == InterpolateOptions().cubic_coefficient &&
                              !options.antialias && !options.exclude_outside;
  return is_plain_cubic && image.type() == f32 && size.size() == 2 &&
         !std::ranges::all_of(size, &Size::is_fixed) && image.shape().product() != 0 &&
         (options.coordinates == Coordinates::half_pixel ||
          (options.coordinates == Coordinates::pytorch_half_pixel && !size.contains(1)));
}

/// Vision transformers stretch a table of positions to each image's size. `interpolate` would need
/// a graph for each ratio, whereas a grid is computed in the run.
Tensor sampled_on_grid(const Call& call, const Tensor& table, const Shape& size) {
  const auto centres = [&](int axis) {
    const Tensor odd = linear(convert(call.positions(size[axis]), f32), 2, 1);
    const Tensor count = convert(call.scalar_of(size[axis]), f32);
    return broadcast(along((odd - count) / count, axis + 1, 4),
                     {table.shape()[0], size[0], size[1], 1});
  };
  return grid_sample(table, concat({centres(1), centres(0)}, 3),
                     {ResampleMode::cubic, GridPadding::border});
}

/// Resizes up to three axes, as the spatial ones of an image.
Tensor resized(const Call& call, const Tensor& x, const Dims& space,
               const std::vector<Stretch>& stretches, InterpolateOptions options, bool crops) {
  Dims order;
  Shape leading;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (space.contains(axis)) continue;
    order.push_back(axis);
    leading.push_back(x.shape()[axis]);
  }
  Shape image = {part_of(leading, 0, 1).product(), leading.from(1).product()};
  Shape size;
  for (const std::int64_t axis : space) {
    const Stretch& stretch = stretches[axis];
    order.push_back(axis);
    image.push_back(x.shape()[axis]);
    size.push_back(stretch.size);
    if (stretch.scale) options.scales.push_back(*stretch.scale);
    if (crops) options.region.push_back(stretch.start);
  }
  for (const std::int64_t axis : crops ? space : Dims())
    options.region.push_back(stretches[axis].end);
  Dims back = order;
  for (int axis = 0; axis < order.size(); ++axis) back[order[axis]] = axis;
  const Tensor source = reshape(transpose(x, order), image);
  const Tensor y = is_table(source) && suits_grid(source, size, options)
                       ? sampled_on_grid(call, source, size)
                       : interpolate(source, size, options);
  return transpose(reshape(y, joined({leading, size})), back);
}

/// Outputs that lie outside the input take the extrapolation value.
Tensor extrapolated(const Call& call, const Tensor& y, int axis, const Stretch& stretch) {
  const auto is_outside = [](double share) { return share < 0 || share > 1; };
  if ((!is_outside(stretch.start) && !is_outside(stretch.end)) || call["x"].shape()[axis] <= 1)
    return y;
  const std::int64_t outputs = stretch.size.fix();
  const Tensor steps = convert(call.positions(outputs), f64);
  const Tensor shares =
      outputs == 1 ? call.scalar(f64, (stretch.start + stretch.end) / 2)
                   : pointwise(Function::add,
                               pointwise(Function::div, linear(steps, stretch.end - stretch.start),
                                         outputs - 1),
                               stretch.start);
  const Tensor distance = apply(Function::abs, linear(shares, 1, -0.5));
  return select(along(pointwise(Function::gt, distance, 0.5), axis, y.rank()),
                call.scalar(y.type(), call.number("extrapolation_value", 0)), y);
}

Results resize(const Call& call) {
  const Tensor x = call["x"];
  const bool is_old = call.node.op->kind == "Upsample" || call.node.opset < 11;
  const bool crops = call.node.word("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  const std::vector<Stretch> stretches = stretches_of(call, is_old, crops);
  InterpolateOptions options = options_of(call, is_old);
  // An image keeps its layout if all its spatial axes go along. That one mode would shift them.
  bool takes_space =
      x.rank() - 2 <= spatial_axes && options.coordinates != Coordinates::half_pixel_edge;
  Dims changed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto [size, scale, start, end, is_listed] = stretches[axis];
    const bool changes =
        scale.value_or(1) != 1 || start != 0 || end != 1 || size != x.shape()[axis];
    if (changes) changed.push_back(axis);
    takes_space &= axis < 2 ? !changes : is_listed;
  }
  if (takes_space && !changed.empty()) changed = axes_from(2, x.rank());
  // As in ONNX Runtime, the old forms round up along an axis that shrinks.
  const bool rounds_up =
      is_old && options.mode == ResampleMode::nearest &&
      std::ranges::any_of(stretches, [](const Stretch& it) { return it.scale < 1; });
  const int at_once = rounds_up ? 1 : spatial_axes;
  Tensor y = x;
  for (int first = 0; first < changed.size(); first += at_once) {
    const Dims space = fix(part_of(changed, first, first + at_once));
    if (rounds_up)
      options.rounding = stretches[space[0]].scale < 1 ? Rounding::ceil : Rounding::floor;
    y = resized(call, y, space, stretches, options, crops);
  }
  for (int axis = 0; axis < x.rank(); ++axis) y = extrapolated(call, y, axis, stretches[axis]);
  return y.type() == x.type() ? y : convert(y, x.type());
}

}  // namespace

std::vector<Operator> resizing_operators() {
  return {
      {"Resize", resize, "x roi!? scales!? sizes!?",
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
      {"Upsample", resize, "x scales!", "mode scales"},
  };
}

}  // namespace keirin::detail::onnx
