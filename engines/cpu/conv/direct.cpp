// Direct convolution on the contraction tile: output pixels are its rows, and a group's output
// channels its columns. Two special forms are a single plain product with other columns.
#include "engines/cpu/conv/direct.hpp"

#include "engines/cpu/conv/copied_windows.hpp"
#include "engines/cpu/conv/edge_guard.hpp"
#include "engines/cpu/conv/phases.hpp"
#include "engines/cpu/conv/windows_in_place.hpp"
#include "engines/cpu/gemm/arithmetic_choice.hpp"
#include "engines/cpu/gemm/left_factors.hpp"
#include "engines/cpu/gemm/reblocking.hpp"
#include "engines/cpu/gemm/right_factors.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

/// Of a grouped layer that is channels-last, and whose weights stay in L2 while its pixels go by.
std::int64_t interleaved_rows(const Convolution& conv, const Request& request) {
  // To pay for setting up a task. On Zen 3, a quarter as many take up to 1.5 times as long.
  constexpr std::int64_t fewest_rows = 256;
  const auto kept = static_cast<std::size_t>(kept_in_l2(request.device));
  const TensorSpec& result = conv.problem[Role::result];
  if (conv.groups <= 1 || result.strides[group_axis] != conv.outputs ||
      conv.problem[Role::w].bytes() > kept) {
    return 0;
  }
  const std::size_t blocks = (conv.problem[Role::x].bytes() + result.bytes()) / kept + 1;
  return std::max(fewest_rows, ceil_div(conv.pixels(), round_up(blocks, request.threads)));
}

Config direct(const Convolution& conv, const Request& request, Arithmetic arithmetic,
              std::optional<Premise> premise = {}) {
  const InstructionSet set = instruction_set_of(request.device);
  const BatchAxes taps_and_inputs_by_outputs = {
      {weight_group_axis}, {depth_axis, height_axis, width_axis, input_axis}, {output_axis}};
  const std::int64_t steps = ceil_div(conv.inputs, tile_kernels(set, arithmetic).step_depth);
  ContractionParts parts{.problem = conv.problem,
                         .result_axes = pixels_by_channels,
                         .shape = {.batches = conv.groups,
                                   .rows = conv.pixels(),
                                   .columns = conv.outputs,
                                   .segment_steps = steps},
                         .arithmetic = arithmetic,
                         .left = {},
                         .right = {},
                         .premise = premise,
                         .interleaved_rows = interleaved_rows(conv, request)};
  if (has_lines(request.problem)) parts.line_rows = conv.width().output;
  std::int64_t part_depth = conv.inputs;
  if (conv.is_pointwise()) {
    parts.left =
        matrix_rows(conv.with_strides_in_x(), Role::x, pixels_by_channels, set, arithmetic);
  } else {
    std::unique_ptr<Windows> windows = windows_in_place(conv, request, arithmetic);
    if (!windows) windows = copied_windows(conv, request, arithmetic);
    parts.shape = windows->product_shape();
    part_depth = windows->part_depth();
    parts.left = std::move(windows);
  }
  parts.right =
      packed_weights(conv.problem, taps_and_inputs_by_outputs, part_depth, set, arithmetic);
  return contraction(std::move(parts), request);
}

/// A forward convolution multiplies the padding's zeros, as its definition does. A data gradient,
/// or a convolution that leaves taps out, differs at the edges, so it needs the edge guard.
Config in_either_direction(const Convolution& conv, const Request& request, Arithmetic arithmetic) {
  const auto forward = [&](const Convolution& phase) { return direct(phase, request, arithmetic); };
  if (conv.problem.kind() != OpKind::conv) return with_edge_guard(by_phases(conv, forward), conv);
  // Half a byte has no address, and the corrections' fallback must find their table.
  const bool may_slice =
      bits_of(conv.problem[Role::w].type) >= 8 && arithmetic != Arithmetic::corrected_quads;
  if (!may_slice || taps_in_use(conv) == conv.taps()) return forward(conv);
  return with_edge_guard(on_taps_in_use(conv, forward), conv);
}

/// A channels-first pointwise convolution is already a product of w with x, and needs no
/// transposing.
bool suits_pixel_columns(const Convolution& conv) {
  // Below this, the part of a vector that the last pixels leave empty costs more.
  constexpr std::int64_t fewest_pixels = 96;
  if (conv.problem.kind() != OpKind::conv || !conv.is_pointwise() ||
      conv.problem[Role::w].type != f32) {
    return false;
  }
  const auto has_adjacent_pixels = [](const TensorSpec& spec) {
    return Walk(spec, {depth_axis, height_axis, width_axis}).is_adjacent() &&
           spec.dims.from(depth_axis).product() >= fewest_pixels;
  };
  return has_adjacent_pixels(conv.problem[Role::result]) &&
         has_adjacent_pixels(conv.with_strides_in_x()[Role::x]);
}

Config with_pixel_columns(const Convolution& conv, const Request& request) {
  const InstructionSet set = instruction_set_of(request.device);
  Problem problem = conv.with_strides_in_x();
  for (Operand& operand : problem.operands) {
    // Every image meets the same weights. They have one tap, so their depth axis can be the batch.
    if (operand.role != Role::w) continue;
    operand.spec.dims[depth_axis] = conv.batch;
    operand.spec.strides[depth_axis] = 0;
  }
  const BatchAxes channels_by_pixels = {
      {batch_axis, group_axis}, {channel_axis}, {depth_axis, height_axis, width_axis}};
  const BatchAxes outputs_by_inputs = {
      {depth_axis, weight_group_axis}, {output_axis}, {input_axis}};
  const Arithmetic floats = Arithmetic::floats;
  Config config = contraction(
      {.problem = problem,
       .result_axes = channels_by_pixels,
       .shape = {.batches = conv.batch * conv.groups,
                 .rows = conv.outputs,
                 .columns = extent_of(problem[Role::result].dims, channels_by_pixels.columns),
                 .segment_steps = conv.inputs},
       .arithmetic = floats,
       .left = matrix_rows(problem, Role::w, outputs_by_inputs, set, floats),
       .right = matrix_columns(problem, Role::x, channels_by_pixels, conv.outputs, set, floats)},
      request);
  config.knobs = {{"columns", "pixels"}};
  return config;
}

/// In a data gradient whose windows tile the result, each pixel of x gives a patch of its own. As
/// phases, it would have one for each tap, with only the channels for columns.
bool suits_patch_columns(const Convolution& conv) {
  const auto tiles = [](const SpatialAxis& axis) {
    return axis.taps == axis.stride && axis.dilation == 1 && axis.padding == 0 &&
           axis.output == axis.input * axis.stride;
  };
  // Each axis of taps becomes one of the result's. A tensor has room for only two more, so taps
  // along the depth need the group's axis.
  return conv.problem.kind() == OpKind::conv_data_gradient && conv.taps() > 1 &&
         conv.outputs < 2 * max_lanes && std::all_of(conv.axes.begin(), conv.axes.end(), tiles) &&
         (conv.groups == 1 || conv.depth().taps == 1);
}

Config with_patch_columns(const Convolution& conv, const Request& request, Arithmetic arithmetic) {
  const InstructionSet set = instruction_set_of(request.device);
  // The result gains an axis for the taps along the height, and one for those along the width.
  constexpr int height_tap_axis = width_axis + 1;
  constexpr int width_tap_axis = width_axis + 2;
  const bool has_depth_taps = conv.depth().taps > 1;
  Problem problem = conv.problem;
  for (Operand& operand : problem.operands) {
    if (operand.role != Role::result && operand.role != Role::extra) continue;
    TensorSpec& spec = operand.spec;
    if (has_depth_taps) {
      spec.dims[group_axis] = conv.depth().taps;
      spec.strides[group_axis] = spec.strides[depth_axis];
    }
    for (int axis = 0; axis < spatial_axes; ++axis) {
      if (axis > 0) spec.dims.push_back(conv.axes[axis].taps);
      if (axis > 0) spec.strides.push_back(spec.strides[depth_axis + axis]);
      spec.dims[depth_axis + axis] = conv.axes[axis].input;
      spec.strides[depth_axis + axis] *= conv.axes[axis].stride;
    }
  }
  const Dims pixels = pixels_by_channels.rows;
  const BatchAxes pixels_by_patches =
      has_depth_taps
          ? BatchAxes{{}, pixels, {group_axis, height_tap_axis, width_tap_axis, channel_axis}}
          : BatchAxes{{group_axis}, pixels, {height_tap_axis, width_tap_axis, channel_axis}};
  const BatchAxes inputs_by_patches = {
      {weight_group_axis}, {input_axis}, {depth_axis, height_axis, width_axis, output_axis}};
  Config config = contraction(
      {.problem = problem,
       .result_axes = pixels_by_patches,
       .shape = {.batches = conv.groups,
                 .rows = conv.pixels() / conv.taps(),
                 .columns = conv.taps() * conv.outputs,
                 .segment_steps = ceil_div(conv.inputs, tile_kernels(set, arithmetic).step_depth)},
       .arithmetic = arithmetic,
       .left = matrix_rows(problem, Role::x, pixels_by_channels, set, arithmetic),
       .right = packed_weights(problem, inputs_by_patches, conv.inputs, set, arithmetic)},
      request);
  config.packing->key += " of patches";
  config.knobs = {{"columns", "patches"}};
  return config;
}

std::vector<Arithmetic> arithmetics_of(const Convolution& conv, const Request& request) {
  const bool padded = conv.problem.kind() != OpKind::conv || conv.reads_padding();
  return arithmetics_for(conv.problem, instruction_set_of(request.device),
                         {.packed_whole = true, .padded = padded});
}

std::vector<Config> configs(const Request& request) {
  const Convolution conv(request.problem);
  std::vector<Config> list =
      for_each_arithmetic(arithmetics_of(conv, request), [&](Arithmetic arithmetic) {
        if (suits_patch_columns(conv)) return with_patch_columns(conv, request, arithmetic);
        return in_either_direction(conv, request, arithmetic);
      });
  if (suits_pixel_columns(conv)) list.insert(list.begin(), with_pixel_columns(conv, request));
  return list;
}

}  // namespace

Config direct_config(const Request& request) {
  return in_either_direction(Convolution(request.problem), request, Arithmetic::floats);
}

Engine cpu_conv_direct() {
  return {.name = "cpu.conv.direct",
          .version = "2",
          .ops = {OpKind::conv, OpKind::conv_data_gradient},
          .in_place = {Role::extra},
          .typed_steps = true,
          .needs = conv_needs(),
          .priority = {{.priority = 50}},
          .configs = configs,
          .build = take_prepared};
}

Engine cpu_conv_direct_reblocked() {
  Engine engine = reblocked(cpu_conv_direct(), [](const Request& request, Premise premise) {
    const Convolution conv(request.problem);
    const auto config_with = [&](Arithmetic arithmetic) {
      return direct(conv, request, arithmetic, premise);
    };
    return for_each_arithmetic(only_first(arithmetics_of(conv, request)), config_with).front();
  });
  engine.ops = {OpKind::conv};
  return engine;
}

}  // namespace keirin::engines
