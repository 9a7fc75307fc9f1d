// Convolution into few channels, by the algorithm known as kn2row.
//
// The direct algorithm has the output channels in the lanes of a vector, so three of them leave 13
// of 16 lanes idle. Here the taps join the channels as columns: each pixel of the input is
// multiplied by the weights of all taps at once, and a 3x3 window into three channels fills 27
// lanes. An output is then the sum of one group of columns from each pixel under its window:
//
//   y[h][w][o] = sum over i, j of products[h + i][w + j][i][j][o]
//
// A task has a box of the output, whose sums stay in L2. It multiplies one line of the input at a
// time, and adds that line's products to each line of the box that has it in its window.
#include "engines/cpu/conv/edge_guard.hpp"
#include "engines/cpu/conv/estimates.hpp"
#include "engines/cpu/conv/kn2row_kernel.hpp"
#include "engines/cpu/conv/padded_image.hpp"
#include "engines/cpu/conv/phases.hpp"
#include "engines/cpu/conv/winograd_form.hpp"
#include "engines/cpu/gemm/right_factors.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

/// Of a box. The inputs under its edges are multiplied for its neighbours too, so it is large.
constexpr std::int64_t most_lines = 32;
constexpr std::int64_t most_pixels = 128;
/// Of a window along the height or the width. It bounds a line's products.
constexpr std::int64_t most_span = 16;

std::int64_t columns_of(const ConvShape& shape) {
  return shape.height().taps * shape.width().taps * shape.outputs;
}

/// How the planes of the output are cut into boxes.
struct Boxes {
  Boxes(const ConvShape& shape, const Request& request)
      : planes(shape.groups * shape.batch * shape.depth().output),
        down(ceil_div(shape.height().output, most_lines)),
        across(ceil_div(shape.width().output, most_pixels)) {
    const double cycles =
        product_cycles(request, shape.groups, shape.pixels(), shape.inputs, columns_of(shape));
    if (task_count(cycles * shape.groups, request.threads) == 1) return;
    threads = request.threads;
    const std::int64_t others = planes * across;
    down = std::min(shape.height().output, round_up(others * down, threads) / others);
    if (count() < threads) down = std::min(shape.height().output, ceil_div(threads, others));
  }

  std::int64_t count() const { return planes * down * across; }

  std::int64_t planes;
  std::int64_t down;
  std::int64_t across;
  int threads = 1;
};

class Kn2row {
 public:
  Kn2row(const Convolution& conv, const Request& request)
      : set_(instruction_set_of(request.device)),
        kernels_(tile_kernels(set_)),
        add_taps_(add_taps_kernel(set_)),
        shape_(conv),
        boxes_(conv, request),
        image_(conv.problem, Role::x, set_),
        weights_(packed_weights(
            conv.problem,
            {{weight_group_axis, depth_axis}, {input_axis}, {height_axis, width_axis, output_axis}},
            conv.inputs, set_, Arithmetic::floats)),
        epilogue_(conv.problem, pixels_by_channels, set_),
        pitch_(round_up(columns_of(conv), kernels_.lanes)) {
    const std::int64_t pixels = ceil_div(conv.width().output, boxes_.across);
    const std::int64_t inputs = std::max<std::int64_t>(0, conv.width().span(pixels));
    if (!image_.has_float_pixels()) line_at_ = scratch_.reserve_floats(inputs * conv.inputs);
    products_at_ = scratch_.reserve_floats(inputs * pitch_ + kernels_.lanes);
    sums_at_ = scratch_.reserve_floats(ceil_div(conv.height().output, boxes_.down) * pixels *
                                       kernels_.lanes);
    epilogue_at_ = scratch_.reserve_floats(epilogue_.scratch_floats(conv.outputs));
  }

  std::size_t workspace() const { return scratch_.workspace(boxes_.threads); }

  std::optional<Packing> packing() const {
    std::optional<Packing> packing = weights_->packing();
    packing->key += " of taps";
    return packing;
  }
  void pack(const Context& context) const { weights_->pack(context); }

  void run(Context context) const {
    context.threads = std::min(context.threads, boxes_.threads);
    context.parallel_for(boxes_.count(), [&](std::int64_t index, int worker) {
      const Box box = box_at(index);
      std::byte* const scratch = scratch_.at<std::byte>(context, worker, 0);
      std::fill_n(sums_of(box, box.lines.begin, scratch).data,
                  box.lines.size() * box.pixels.size() * kernels_.lanes, 0.0F);
      const Range depth_taps = shape_.depth().taps_inside(box.depth);
      for (std::int64_t tap = depth_taps.begin; tap < depth_taps.end && pitch_ > 0; ++tap) {
        add_plane(box, tap, context, scratch);
      }
      finish(box, context.arguments, scratch);
    });
  }

 private:
  struct Box {
    std::int64_t group;
    std::int64_t batch;
    std::int64_t depth;
    Range lines;
    Range pixels;
  };

  Box box_at(std::int64_t index) const {
    const auto take = [&](std::int64_t count) { return peel(index, count); };
    const Range pixels = part_of(shape_.width().output, boxes_.across, take(boxes_.across));
    const Range lines = part_of(shape_.height().output, boxes_.down, take(boxes_.down));
    const std::int64_t depth = take(shape_.depth().output);
    const std::int64_t batch = take(shape_.batch);
    return {index, batch, depth, lines, pixels};
  }

  /// A vector for each pixel of one line of the box.
  Block sums_of(const Box& box, std::int64_t line, std::byte* scratch) const {
    const std::int64_t first = (line - box.lines.begin) * box.pixels.size();
    return {reinterpret_cast<float*>(scratch + sums_at_) + first * kernels_.lanes, kernels_.lanes};
  }

  void add_plane(const Box& box, std::int64_t depth_tap, const Context& context,
                 std::byte* scratch) const {
    const auto& [depth, height, width] = shape_.axes;
    const Task task{{.batch = box.group * depth.taps + depth_tap}, context, scratch};
    const Panels weights = weights_->panels(task, {});
    const std::int64_t left = width.input_at(box.pixels.begin, 0);
    const std::int64_t top = height.input_at(box.lines.begin, 0);
    const Range lines = overlap({top, top + height.span(box.lines.size())}, {0, height.input});
    const Block products{task.at<float>(products_at_), pitch_};
    std::fill_n(products.data, width.span(box.pixels.size()) * pitch_ + kernels_.lanes, 0.0F);

    Line line{box.batch, depth.input_at(box.depth, depth_tap), lines.begin,
              overlap({left, left + width.span(box.pixels.size())}, {0, width.input})};
    for (; line.height < lines.end && line.width.size() > 0; ++line.height) {
      kernels_.multiply(
          {.rows = line.width.size(),
           .columns = pitch_,
           .steps = shape_.inputs,
           .left = pixels_of(line, box.group, task),
           .right = weights,
           .result = {products.row(line.width.begin - left), pitch_},
           .upcoming = image_.memory_of(context.arguments,
                                        {line.batch, line.depth, line.height + 1, line.width})});
      for (std::int64_t tap = 0; tap < height.taps; ++tap) {
        const std::int64_t output = line.height - height.input_at(0, tap);
        if (output < box.lines.begin || output >= box.lines.end) continue;
        add_taps_({.products = {products.data + tap * width.taps * shape_.outputs, pitch_},
                   .taps = width.taps,
                   .tap_step = width.dilation * pitch_ + shape_.outputs,
                   .pixels = box.pixels.size(),
                   .sums = sums_of(box, output, scratch).data});
      }
    }
  }

  Rows pixels_of(const Line& line, std::int64_t group, const Task& task) const {
    const Arguments& arguments = task.context.arguments;
    const Range channels{group * shape_.inputs, (group + 1) * shape_.inputs};
    if (image_.has_float_pixels()) {
      return {image_.at(arguments, line, channels.begin),
              image_.spec().strides[width_axis] * float_bytes};
    }
    image_.load(arguments, line, channels, task.at(line_at_), shape_.inputs * float_bytes);
    return {task.at(line_at_), shape_.inputs * float_bytes};
  }

  void finish(const Box& box, const Arguments& arguments, std::byte* scratch) const {
    const Rect group{box.group * shape_.pixels(), 1, 0, shape_.outputs};
    const TileEpilogue epilogue =
        epilogue_.prepare(arguments, group, reinterpret_cast<float*>(scratch + epilogue_at_));
    const std::int64_t plane = box.batch * shape_.depth().output + box.depth;
    for (std::int64_t line = box.lines.begin; line < box.lines.end; ++line) {
      const std::int64_t pixel =
          (plane * shape_.height().output + line) * shape_.width().output + box.pixels.begin;
      const Rect rect{group.row + pixel, box.pixels.size(), 0, shape_.outputs};
      epilogue_.complete(arguments, rect, sums_of(box, line, scratch), epilogue.at(pixel, 0));
    }
  }

  InstructionSet set_;
  const TileKernels& kernels_;
  AddTapsKernel add_taps_;
  ConvShape shape_;
  Boxes boxes_;
  PaddedImage image_;
  std::unique_ptr<RightFactor> weights_;
  ProductEpilogue epilogue_;
  std::int64_t pitch_;  // Of a pixel's products.
  Scratch scratch_;
  std::int64_t line_at_ = 0;
  std::int64_t products_at_ = 0;
  std::int64_t sums_at_ = 0;
  std::int64_t epilogue_at_ = 0;
};

/// The convolution itself, or about the largest phase of a data gradient.
ConvShape forward_shape(const Problem& problem) {
  ConvShape shape(problem);
  if (problem.kind() == OpKind::conv) return shape;
  for (SpatialAxis& axis : shape.axes) axis = phase_axis(axis, 0, 0);
  return shape;
}

bool has_small_window(const Request& request) {
  const ConvShape shape = forward_shape(request.problem);
  const auto fits = [](const SpatialAxis& axis) {
    return axis.stride == 1 && axis.span(1) <= most_span;
  };
  return fits(shape.height()) && fits(shape.width()) &&
         shape.height().taps * shape.width().taps > 1;
}

bool has_few_outputs(const Request& request) {
  const ConvShape shape(request.problem);
  return shape.pixels() > 0 && shape.inputs > 0 && shape.outputs > 0 &&
         shape.outputs <= instruction_set_of(request.device).lanes();
}

bool pays(const Request& request) {
  const ConvShape shape = forward_shape(request.problem);
  const auto& [depth, height, width] = shape.axes;
  const auto multiplied = [](const SpatialAxis& axis, std::int64_t most) {
    const std::int64_t boxes = ceil_div(axis.output, most);
    return std::min(axis.input, axis.span(axis.output)) + (boxes - 1) * (axis.span(1) - 1);
  };
  const double lines =
      static_cast<double>(shape.batch * depth.output) * multiplied(height, most_lines);
  const double rows = lines * multiplied(width, most_pixels);
  // For storing a vector of products, adding a tap's, a pixel's epilogue, and setting up a line
  // (Zen 5).
  constexpr double store_cycles = 2;
  constexpr double tap_cycles = 2;
  constexpr double pixel_cycles = 6;
  constexpr double line_cycles = 50;
  const double cycles =
      product_cycles(request, shape.groups, rows, depth.taps * shape.inputs, columns_of(shape)) +
      rows * vectors_for(request, columns_of(shape)) * store_cycles +
      shape.pixels() * (shape.taps() * tap_cycles + pixel_cycles) +
      lines * depth.taps * ceil_div(width.output, most_pixels) * line_cycles;
  return cycles < direct_cycles(request, shape) && cycles < winograd_cycles(request);
}

std::vector<Config> configs(const Request& request) {
  const Convolution conv(request.problem);
  const auto forward = [&](const Convolution& phase) { return prepared<Kn2row>(phase, request); };
  // It skips the taps outside the input, as only a transposed convolution does.
  if (conv.problem.kind() != OpKind::conv) return {by_phases(conv, forward)};
  return {with_edge_guard(forward(conv), conv)};
}

}  // namespace

Engine cpu_conv_kn2row() {
  const Need floats = {"floats in x", [](const Request& request) {
                         return !is_integer(request.problem[Role::x].type);
                       }};
  return {
      .name = "cpu.conv.kn2row",
      .version = "2",
      .ops = {OpKind::conv, OpKind::conv_data_gradient},
      .in_place = {Role::extra},
      .typed_steps = true,
      .needs = conv_needs(
          {{"no more output channels in a group than a vector has lanes", has_few_outputs},
           {"several taps within 16 by 16 pixels of a plane, in which only a gradient has strides",
            has_small_window},
           floats}),
      .priority = {{"it is estimated to beat the other algorithms", pays, 65}, {.priority = 20}},
      .configs = configs,
      .build = take_prepared};
}

}  // namespace keirin::engines
