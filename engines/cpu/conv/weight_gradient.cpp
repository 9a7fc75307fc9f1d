// The weight gradient on the contraction tile: a sum over all pixels, in which the output channels
// of dy are the rows, and the taps and input channels of x's windows the columns.
#include "engines/cpu/conv/convolution.hpp"
#include "engines/cpu/conv/direct.hpp"
#include "engines/cpu/gemm/arithmetic_choice.hpp"
#include "engines/cpu/gemm/left_factors.hpp"
#include "engines/cpu/gemm/right_factors.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

/// The windows of x as a matrix with a row for each output pixel, made a piece at a time.
class WindowColumns : public StreamedFactor {
 public:
  WindowColumns(const Convolution& conv, InstructionSet set, Arithmetic arithmetic)
      : StreamedFactor(tile_kernels(set, arithmetic), conv.pixels(), /*by_panels=*/false),
        shape_(conv),
        x_(conv.problem[Role::x]),
        line_({x_.type,
               {conv.width().output, conv.width().taps, conv.inputs},
               {x_.strides[width_axis] * conv.width().stride,
                x_.strides[width_axis] * conv.width().dilation, x_.strides[channel_axis]}},
              {{0}, {1, 2}}, set) {}

 private:
  ConstBlock floats(const Task& task, const Rect& piece, Block room) const override {
    const std::int64_t line_pixels = shape_.width().output;
    const std::int64_t row_columns = shape_.width().taps * shape_.inputs;
    for_each_run({piece.row, piece.row + piece.rows}, line_pixels, [&](auto line, Range pixels) {
      float* const row = room.row(line * line_pixels + pixels.begin - piece.row);
      for_each_run({piece.column, piece.column + piece.columns}, row_columns,
                   [&](auto tap_row, Range columns) {
                     const std::int64_t column =
                         tap_row * row_columns + columns.begin - piece.column;
                     load(task, line, pixels, tap_row, columns, {row + column, room.pitch});
                   });
    });
    return room;
  }

  /// What one row of taps reads for some pixels of one line of the output.
  void load(const Task& task, std::int64_t line, Range pixels, std::int64_t tap_row, Range columns,
            Block block) const {
    const SpatialAxis& depth = shape_.depth();
    const SpatialAxis& height = shape_.height();
    const SpatialAxis& width = shape_.width();
    const std::int64_t d =
        depth.input_at(line / height.output % depth.output, tap_row / height.taps);
    const std::int64_t h = height.input_at(line % height.output, tap_row % height.taps);
    const bool exists = d >= 0 && d < depth.input && h >= 0 && h < height.input;
    const std::int64_t corner = line / height.output / depth.output * x_.strides[batch_axis] +
                                task.batch * x_.strides[group_axis] + d * x_.strides[depth_axis] +
                                h * x_.strides[height_axis] -
                                width.padding * x_.strides[width_axis];
    const auto copy = [&](Range some_pixels, Range some_columns) {
      if (some_pixels.size() == 0 || some_columns.size() == 0) return;
      line_.load(task.context.arguments.get<std::byte>(Role::x) + corner * (bits_of(x_.type) / 8),
                 {some_pixels.begin, some_pixels.size(), some_columns.begin, some_columns.size()},
                 {block.row(some_pixels.begin - pixels.begin) + some_columns.begin - columns.begin,
                  block.pitch});
    };
    const Range inside = overlap(pixels, exists ? width.outputs_all_inside() : Range{});
    copy(inside, columns);
    for (const Range edge : {Range{pixels.begin, inside.begin}, Range{inside.end, pixels.end}}) {
      for (std::int64_t pixel = edge.begin; pixel < edge.end; ++pixel) {
        std::fill_n(block.row(pixel - pixels.begin), columns.size(), 0.0F);
        const Range taps = exists ? width.taps_inside(pixel) : Range{};
        copy({pixel, pixel + 1},
             overlap(columns, {taps.begin * shape_.inputs, taps.end * shape_.inputs}));
      }
    }
  }

  ConvShape shape_;
  TensorSpec x_;
  Grid line_;
};

Config config_with(const Request& request, Arithmetic arithmetic) {
  const Convolution conv(request.problem);
  const InstructionSet set = instruction_set_of(request.device);
  const BatchAxes channels_by_pixels = {{group_axis}, {channel_axis}, pixels_by_channels.rows};
  return contraction(
      {.problem = conv.problem,
       .result_axes = {{weight_group_axis},
                       {output_axis},
                       {depth_axis, height_axis, width_axis, input_axis}},
       .shape = {.batches = conv.groups,
                 .rows = conv.outputs,
                 .columns = conv.taps() * conv.inputs,
                 .segment_steps =
                     ceil_div(conv.pixels(), tile_kernels(set, arithmetic).step_depth)},
       .arithmetic = arithmetic,
       .left = matrix_rows(conv.problem, Role::dy, channels_by_pixels, set, arithmetic),
       .right = conv.is_pointwise()
                    ? matrix_columns(conv.with_strides_in_x(), Role::x, pixels_by_channels,
                                     conv.outputs, set, arithmetic)
                    : std::make_unique<WindowColumns>(conv, set, arithmetic)},
      request);
}

std::vector<Config> configs(const Request& request) {
  return for_each_arithmetic(
      float_arithmetics(request.problem[Role::x].type, request.problem[Role::dy].type,
                        instruction_set_of(request.device)),
      [&](Arithmetic arithmetic) { return config_with(request, arithmetic); });
}

}  // namespace

Config direct_weight_gradient_config(const Request& request) {
  return config_with(request, Arithmetic::floats);
}

Engine cpu_conv_weight_gradient() {
  return {.name = "cpu.conv.weight_gradient",
          .version = "2",
          .ops = {OpKind::conv_weight_gradient},
          .in_place = {Role::extra},
          .needs = conv_needs(),
          .priority = {{.priority = 50}},
          .configs = configs,
          .build = take_prepared};
}

}  // namespace keirin::engines
