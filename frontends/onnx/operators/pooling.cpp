// Pools, over windows and over whole images, and what undoes them.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

PoolOptions options_of(const Call& call, const Tensor& x, PoolMode mode) {
  const Shape space = space_of_image(x);
  Window window = window_over(call, space, call.integers("kernel_shape"));
  for (int axis = 0; axis < space.size() && !call.flag("ceil_mode"); ++axis) {
    // ONNX Runtime rounds the count of windows towards zero, so one fits that overhangs the padded
    // input by less than a stride.
    const Size overhang = (Size(window.size[axis]) - 1) * window.dilation[axis] + 1 -
                          window.padding[axis] - space[axis] - window.padding_end[axis];
    if (overhang > 0 && overhang < window.stride[axis] && space[axis] > 0)
      window.padding_end[axis] += overhang.fix();
  }
  return {mode,           window.size,        window.stride,         window.dilation,
          window.padding, window.padding_end, call.flag("ceil_mode")};
}

/// Where tap t of window o lies along an axis. The two broadcast.
Tensor coordinate(const Window& window, int axis, const Tensor& o, const Tensor& t) {
  const Tensor corner = pointwise(Function::mul, o, window.stride[axis]);
  return pointwise(Function::sub, corner, window.padding[axis]) +
         pointwise(Function::mul, t, window.dilation[axis]);
}

/// Turns positions within windows into positions within the whole input.
Tensor positions_in(const Call& call, const Shape& input, const Tensor& taps) {
  const Shape space = input.from(2);
  const Shape shape = taps.shape();
  const Window window = window_over(call, space, call.integers("kernel_shape"));
  const Tensor planes = reshape(call.positions(shape[0] * shape[1]),
                                joined({part_of(shape, 0, 2), Shape::filled(space.size(), 1)}));
  Tensor positions = planes * call.scalar_of(space.product());
  Tensor rest = convert(taps, s64);
  for (int axis = space.size() - 1; axis >= 0; --axis) {
    const Tensor output = along(call.positions(shape[axis + 2]), axis + 2, shape.size());
    const Tensor tap = pointwise(Function::remainder, rest, window.size[axis]);
    const Shape inner = call.flag("storage_order") ? part_of(space, 0, axis) : space.from(axis + 1);
    positions = positions + coordinate(window, axis, output, tap) * call.scalar_of(inner.product());
    rest = pointwise(Function::floor_div, rest, window.size[axis]);
  }
  return positions;
}

Results max_pool(const Call& call) {
  const Tensor x = call["x"];
  const PoolOptions options = options_of(call, x, PoolMode::max);
  if (call.result_count() == 1) return pool(x, options);
  const auto [y, taps] = max_pool_with_indices(x, options);
  return {y, positions_in(call, x.shape(), taps)};
}

Results plain_average_pool(const Call& call) { return average_pool(call, call["x"]); }

Results lp_pool(const Call& call) {
  const Tensor x = call["x"];
  const double power = call.number("p", 2);
  const PoolOptions options = options_of(call, x, PoolMode::average_window);
  const Tensor means = pool(raised(apply(Function::abs, widened(x)), power), options);
  const Tensor sums = pointwise(Function::mul, means, Shape(options.window).product().fix());
  return stored(raised(sums, 1 / power), x.type());
}

template <ReduceMode mode>
Results global(const Call& call) {
  return global_pool(call["x"], mode);
}

Results global_lp_pool(const Call& call) {
  const Tensor x = call["x"];
  return stored(lp_norm(x, axes_from(2, x.rank()), call.number("p", 2)), x.type());
}

Results max_unpool(const Call& call) {
  const Tensor x = call["x"];
  const Window window = window_over(call, x.shape().from(2), call.integers("kernel_shape"));
  Shape shape = x.shape();
  for (int axis = 0; axis < window.size.size(); ++axis) {
    shape[axis + 2] = (shape[axis + 2] - 1) * window.stride[axis] + window.size[axis] -
                      window.padding[axis] - window.padding_end[axis];
  }
  if (call.has("output_shape")) shape = Shape(call.sizes("output_shape"));
  const Tensor zeros = call.filled(x.type(), 0, {shape.product()});
  return reshape(scatter(zeros, along(call["indices"], 0, 1), along(x, 0, 1)), shape);
}

/// Adds each tap of each window into a padded image, and then drops the padding.
Results columns_to_image(const Call& call) {
  const Tensor x = call["x"];
  const Shape shape = shape_of_rank(x, 3);
  const Shape space(call.sizes("image_shape"));
  Window window = window_over(call, space, call.integers("block_shape"));
  const int rank = space.size();
  const Size channels = shape[1] / Shape(window.size).product();
  PadOptions crop = {{0, 0}, {0, 0}};
  Shape padded;
  Tensor positions = call.scalar(s64, 0);
  for (int axis = 0; axis < rank; ++axis) {
    crop.before.push_back(-std::exchange(window.padding[axis], 0));
    crop.after.push_back(-window.padding_end[axis]);
    padded.push_back(space[axis] - crop.before.back() - crop.after.back());
    const Size reach = (Size(window.size[axis]) - 1) * window.dilation[axis] + 1;
    const Size windows = (padded.back() - reach) / window.stride[axis] + 1;
    positions = positions * call.scalar_of(padded.back()) +
                coordinate(window, axis, along(call.positions(windows), rank + axis, 2 * rank),
                           along(call.positions(window.size[axis]), axis, 2 * rank));
  }
  const Tensor image =
      scatter(call.filled(x.type(), 0, {shape[0], channels, padded.product()}),
              along(positions, 0, 1), reshape(x, {shape[0], channels, positions.shape().product()}),
              {Indexing::slices, 2, ScatterMode::sum});
  return pad(reshape(image, joined({{shape[0], channels}, padded})), crop);
}

}  // namespace

Tensor average_pool(const Call& call, const Tensor& x) {
  PoolOptions options = options_of(call, x, PoolMode::average);
  if (!call.flag("count_include_pad")) return pool(x, options);
  const Window declared = window_over(call, space_of_image(x), options.window);
  if (call.node.opset >= 19 && declared.padding_end != options.padding_end) {
    // From that opset on, ONNX Runtime counts the padding, but not a window's overhang beyond it.
    const Tensor padded = pad(x, {.before = joined({{0, 0}, Shape(declared.padding)}),
                                  .after = joined({{0, 0}, Shape(declared.padding_end)})});
    for (int axis = 0; axis < options.window.size(); ++axis) {
      options.padding[axis] = 0;
      options.padding_end[axis] -= declared.padding_end[axis];
    }
    return pool(padded, options);
  }
  // Where ceil mode overhangs the padding, exporters do not count the taps beyond it. ONNX's own
  // test of dilated windows, which none of them exports, does.
  const bool is_dilated = std::ranges::max(options.dilation) > 1;
  options.mode = is_dilated ? PoolMode::average_window : PoolMode::average_padded;
  return pool(x, options);
}

Tensor global_pool(const Tensor& x, ReduceMode mode) {
  return reduce(x, {mode, axes_from(2, x.rank())});
}

std::vector<Operator> pooling_operators() {
  return {
      {"AveragePool", plain_average_pool, "x",
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
      {"Col2Im", columns_to_image, "x image_shape! block_shape!", "dilations pads strides"},
      {"GlobalAveragePool", global<ReduceMode::mean>},
      {"GlobalLpPool", global_lp_pool, "x", "p"},
      {"GlobalMaxPool", global<ReduceMode::max>},
      {"LpPool", lp_pool, "x", "auto_pad ceil_mode dilations kernel_shape p pads strides"},
      {"MaxPool", max_pool, "x",
       "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", Flow::opaque, 2},
      {"MaxUnpool", max_unpool, "x indices output_shape!?", "kernel_shape pads strides"},
  };
}

}  // namespace keirin::detail::onnx
