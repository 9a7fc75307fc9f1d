// Direct convolution on the contraction tile: output pixels are its rows, a group's output
// channels its columns.
//
// A task copies the box of the input that its pixels read to scratch, channels-last and with the
// padding filled in, where it stays in L2. Each pixel's window is then a few segments at fixed
// distances from its corner. The copy also widens, transposes and takes off zero points.
#include "engines/cpu/conv/padded_image.hpp"
#include "engines/cpu/conv/phases.hpp"
#include "engines/cpu/gemm/prepared.hpp"
#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/gemm/right_factors.hpp"

namespace keirin::engines {
namespace {

/// Batch, depth, height and width.
using Box = std::array<std::int64_t, 1 + spatial_axes>;

/// How one axis lies in the copy: as in the input or, where strides and dilation would leave most
/// of that unread, as one run of outputs for each tap.
struct CopiedAxis {
  SpatialAxis axis;
  std::int64_t outputs = 1;  // The most that a task has.
  bool by_tap = false;
  std::int64_t pitch = 0;  // In bytes.

  std::int64_t size() const { return by_tap ? axis.taps * outputs : axis.span(outputs); }
  std::int64_t output_bytes() const { return by_tap ? pitch : axis.stride * pitch; }
  std::int64_t tap_bytes() const { return (by_tap ? outputs : axis.dilation) * pitch; }

  /// Calls `visit(offset in the copy, input coordinate)` for all that these outputs read.
  void for_each(std::int64_t first, std::int64_t count, const auto& visit) const {
    for (std::int64_t tap = 0; tap < (by_tap ? axis.taps : 1); ++tap) {
      for (std::int64_t at = 0; at < (by_tap ? count : axis.span(count)); ++at) {
        visit(tap * tap_bytes() + at * pitch,
              axis.input_at(first, tap) + (by_tap ? axis.stride : 1) * at);
      }
    }
  }
};

class Windows : public LeftFactor {
 public:
  Windows(const Convolution& conv, const Request& request, Arithmetic arithmetic)
      : image_(conv.problem, Role::x, instruction_set_of(request.device), arithmetic),
        shape_(conv),
        extents_{conv.batch, conv.axes[0].output, conv.axes[1].output, conv.axes[2].output},
        pixel_steps_(image_.source().steps_for(conv.inputs)),
        merged_taps_(conv.axes[2].dilation == 1 ? std::max<std::int64_t>(1, conv.axes[2].taps) : 1),
        threads_(request.threads),
        l2_bytes_(request.device.l2_bytes) {}

  ProductShape product_shape() const {
    return {shape_.groups, shape_.pixels(), shape_.outputs, shape_.taps() / merged_taps_,
            merged_taps_ * pixel_steps_};
  }

  void set_terms(BlockingTerms& terms) const override {
    // Enough rows to pay for fetching the weights, and no more than keep the copy in L2.
    constexpr std::int64_t fewest_rows = 128;
    constexpr std::int64_t most_rows = 512;
    const std::int64_t read = shape_.axes[1].stride * shape_.axes[2].stride * shape_.axes[0].taps;
    const std::int64_t row_bytes = std::max<std::int64_t>(1, read * pixel_steps_ * left_step_bytes);
    terms.most_rows = std::clamp(l2_bytes_ / 2 / row_bytes, fewest_rows, most_rows);
    terms.row_cycles =
        image_.source().step_cycles() * 2 * read / std::max<std::int64_t>(1, shape_.taps());
    terms.may_split_sums = false;
    if (shape_.pixels() == 0) return;

    // A task's pixels are a box: whole lines, planes or images if those are small and many.
    const std::int64_t column_tasks = shape_.groups * ceil_div(shape_.outputs, 4 * max_lanes);
    int axis = spatial_axes;
    terms.row_period = extents_[axis];
    while (axis > 0 && terms.row_period <= terms.most_rows &&
           shape_.pixels() / terms.row_period * column_tasks >= threads_) {
      terms.row_unit = terms.row_period;
      terms.row_period *= extents_[--axis];
    }
  }

  void reserve(const Blocking& blocking, Scratch& scratch) override {
    if (shape_.pixels() == 0 || blocking.shape().steps() == 0) return;
    const Box last = box_at(blocking.most_rows() - 1);
    std::int64_t pitch = pixel_steps_ * left_step_bytes;
    for (int axis = spatial_axes - 1; axis >= 0; --axis) {
      const SpatialAxis& spatial = shape_.axes[axis];
      const std::int64_t outputs = last[1 + axis] + 1;
      const bool by_tap = axis < spatial_axes - 1 && spatial.taps * outputs < spatial.span(outputs);
      axes_[axis] = {spatial, outputs, by_tap, pitch};
      pitch *= axes_[axis].size();
    }
    image_bytes_ = pitch;
    copy_at_ = scratch.reserve((last[0] + 1) * image_bytes_);

    const auto repeat = [](std::vector<std::int64_t>& offsets, std::int64_t count,
                           std::int64_t step) {
      const std::size_t size = offsets.size();
      offsets.resize(size * count);
      for (std::size_t at = size; at < offsets.size(); ++at)
        offsets[at] = offsets[at - size] + step;
    };
    for (int axis = spatial_axes - 1; axis >= 0; --axis) {
      const std::int64_t merged = axis == spatial_axes - 1 ? merged_taps_ : 1;
      repeat(corners_, axes_[axis].outputs, axes_[axis].output_bytes());
      repeat(segments_, shape_.axes[axis].taps / merged, axes_[axis].tap_bytes());
    }
    repeat(corners_, last[0] + 1, image_bytes_);
  }

  std::uint8_t zero_byte(const Arguments& arguments) const override {
    return image_.source().zero_byte(arguments);
  }

  Rows rows(const Task& task, const DepthBlock& block) const override {
    if (block.size() == 0) return {.segments = {}};
    if (block.index == 0) copy_box(task);
    return {.data = task.at(copy_at_) + block.steps.begin * left_step_bytes,
            .offsets = corners_.data(),
            .segments = std::span(segments_).subspan(block.segments.begin, block.segments.size())};
  }

 private:
  Box box_at(std::int64_t pixel) const {
    Box box{};
    for (int axis = spatial_axes; axis >= 0; --axis) {
      box[axis] = std::exchange(pixel, pixel / extents_[axis]) % extents_[axis];
    }
    return box;
  }

  void copy_box(const Task& task) const {
    const Box first = box_at(task.rows.begin);
    const Box last = box_at(task.rows.end - 1);
    const std::int64_t left = shape_.axes[2].input_at(first[3], 0);
    const Range width{left, left + shape_.axes[2].span(last[3] - first[3] + 1)};
    const Range channels{task.batch * shape_.inputs, (task.batch + 1) * shape_.inputs};
    for (std::int64_t batch = first[0]; batch <= last[0]; ++batch) {
      std::byte* const copy = task.at(copy_at_) + (batch - first[0]) * image_bytes_;
      axes_[0].for_each(first[1], last[1] - first[1] + 1, [&](auto plane, auto depth) {
        axes_[1].for_each(first[2], last[2] - first[2] + 1, [&](auto line, auto height) {
          image_.load(task.context.arguments, {batch, depth, height, width}, channels,
                      copy + plane + line, axes_[2].pitch);
        });
      });
    }
  }

  PaddedImage image_;
  ConvShape shape_;
  Box extents_;
  std::int64_t pixel_steps_;
  std::int64_t merged_taps_;  // Adjacent along the width, and so one segment.
  std::int64_t threads_;
  std::int64_t l2_bytes_;
  std::array<CopiedAxis, spatial_axes> axes_;
  std::int64_t image_bytes_ = 0;
  std::int64_t copy_at_ = 0;
  std::vector<std::int64_t> corners_ = {0};
  std::vector<std::int64_t> segments_ = {0};
};

Config direct(const Convolution& conv, const Request& request, Arithmetic arithmetic) {
  const InstructionSet set = instruction_set_of(request.device);
  const BatchAxes taps_and_inputs_by_outputs = {{0}, {3, 4, 5, 2}, {1}};
  ContractionParts parts{.problem = conv.problem,
                         .result_axes = pixels_by_channels,
                         .shape = {conv.groups, conv.pixels(), conv.outputs, 1,
                                   ceil_div(conv.inputs, tile_kernels(set, arithmetic).step_depth)},
                         .arithmetic = arithmetic,
                         .left = {},
                         .right = packed_weights(conv.problem, taps_and_inputs_by_outputs,
                                                 conv.inputs, set, arithmetic)};
  if (conv.is_pointwise()) {
    parts.left =
        matrix_rows(conv.with_strides_in_x(), Role::x, pixels_by_channels, set, arithmetic);
  } else {
    auto windows = std::make_unique<Windows>(conv, request, arithmetic);
    parts.shape = windows->product_shape();
    parts.left = std::move(windows);
  }
  return contraction(std::move(parts), request);
}

/// A channels-first pointwise convolution is already a product of w with x, and needs no
/// transposing.
bool suits_pixel_columns(const Convolution& conv) {
  // Below this, the part of a vector that the last pixels leave empty costs more.
  constexpr std::int64_t fewest_pixels = 96;
  if (conv.problem.kind() != OpKind::conv || !conv.is_pointwise() ||
      conv.problem[Role::w].type != f32)
    return false;
  const auto has_adjacent_pixels = [](const TensorSpec& spec) {
    const Walk pixels(spec, {3, 4, 5});
    return pixels.linear() && pixels.stride() == 1 && spec.dims.from(3).product() >= fewest_pixels;
  };
  return has_adjacent_pixels(conv.problem[Role::result]) &&
         has_adjacent_pixels(conv.with_strides_in_x()[Role::x]);
}

Config with_pixel_columns(const Convolution& conv, const Request& request) {
  const InstructionSet set = instruction_set_of(request.device);
  Problem problem = conv.with_strides_in_x();
  for (Operand& operand : problem.operands) {
    // Every image meets the same weights: their first axis of taps, of which there is one, repeats
    // them.
    if (operand.role != Role::w) continue;
    operand.spec.dims[3] = conv.batch;
    operand.spec.strides[3] = 0;
  }
  const BatchAxes channels_by_pixels = {{batch_axis, group_axis}, {channel_axis}, {3, 4, 5}};
  const Arithmetic floats = Arithmetic::floats;
  Config config = contraction(
      {.problem = problem,
       .result_axes = channels_by_pixels,
       .shape = {conv.batch * conv.groups, conv.outputs,
                 problem[Role::result].dims.from(3).product(), 1, conv.inputs},
       .arithmetic = floats,
       .left = matrix_rows(problem, Role::w, {{3, 0}, {1}, {2}}, set, floats),
       .right = matrix_columns(problem, Role::x, channels_by_pixels, conv.outputs, set, floats)},
      request);
  config.knobs = {{"columns", "pixels"}};
  return config;
}

std::vector<Config> configs(const Request& request) {
  const Convolution conv(request.problem);
  const InstructionSet set = instruction_set_of(request.device);
  std::vector<Config> list =
      for_each_arithmetic(arithmetics_for(conv.problem, set, true), [&](Arithmetic arithmetic) {
        return by_phases(
            conv, [&](const Convolution& phase) { return direct(phase, request, arithmetic); });
      });
  if (suits_pixel_columns(conv)) list.insert(list.begin(), with_pixel_columns(conv, request));
  return list;
}

}  // namespace

Engine cpu_conv_direct() {
  return {.name = "cpu.conv.direct",
          .ops = {OpKind::conv, OpKind::conv_data_gradient},
          .in_place = {Role::extra},
          .needs = conv_needs(),
          .priority = {{.priority = 50}},
          .configs = configs,
          .build = take_prepared};
}

}  // namespace keirin::engines
