#include "engines/cpu/conv/winograd_weights.hpp"

#include "engines/cpu/conv/winograd_passes.hpp"
#include "engines/cpu/gemm/quantization.hpp"

namespace keirin::engines {
namespace {

/// Of a block. Merged groups fit in one.
constexpr std::int64_t side = max_lanes;
constexpr std::int64_t area = side * side;
/// Of F(2x2, 5x5). Other forms have fewer: with a stride, nine points by three taps.
constexpr std::int64_t most_taps = 25;
constexpr std::int64_t most_points_by_taps = 30;

}  // namespace

WinogradWeights::WinogradWeights(const Convolution& conv, std::int64_t merged,
                                 const WinogradForm& form, InstructionSet set,
                                 const TileKernels& kernels)
    : shape_(conv),
      merged_(merged),
      form_(form),
      set_(set),
      kernels_(kernels),
      source_(conv.problem, Role::w,
              {{weight_group_axis, depth_axis, height_axis, width_axis, input_axis}, {output_axis}},
              set),
      roles_(weight_roles(conv.problem)) {}

Packing WinogradWeights::packing() const {
  return {"winograd" + to_string(Dims{form_.height.points(), form_.width.points(),
                                      kernels_.panel_columns, kernels_.step_depth, merged_}),
          shape_.groups * form_.points() * point_pitch() * sizeof(float), roles_};
}

float* WinogradWeights::at(const Context& context, std::int64_t group, std::int64_t point,
                           std::int64_t column) const {
  const std::int64_t in_panel = column % kernels_.panel_columns;
  return static_cast<float*>(context.packed) + (group * form_.points() + point) * point_pitch() +
         (column - in_panel) * steps() + in_panel;
}

void WinogradWeights::pack(const Context& context) const {
  const std::int64_t columns = std::min<std::int64_t>(side, kernels_.panel_columns);
  const std::int64_t strips = ceil_div(shape_.outputs, columns);
  context.parallel_for(shape_.groups * strips, [&](std::int64_t index, int /*worker*/) {
    const Range outputs = part_of(shape_.outputs, strips, index % strips, columns);
    for (std::int64_t tap = 0; tap < shape_.depth().taps; ++tap) {
      for_each_piece({0, shape_.inputs}, side, side,
                     [&](Range inputs) { pack(context, {index / strips, tap, inputs, outputs}); });
    }
  });
}

/// As [tap][input][output]. Merged groups have their weights on the diagonal, and zeros beside it.
void WinogradWeights::load(const Arguments& arguments, const ChannelBlock& block,
                           float* taps) const {
  const std::int64_t plane_taps = form_.height.taps * form_.width.taps;
  const std::int64_t inputs = shape_.inputs / merged_;
  const std::int64_t outputs = shape_.outputs / merged_;
  std::fill_n(taps, plane_taps * area, 0.0F);
  for_each_run(block.outputs, outputs, [&](std::int64_t part, Range columns) {
    const std::int64_t plane =
        (block.group * merged_ + part) * shape_.depth().taps + block.depth_tap;
    float* const corner =
        taps + part * (inputs * side + outputs) + columns.begin - block.outputs.begin;
    for (std::int64_t tap = 0; tap < plane_taps; ++tap) {
      const std::int64_t row = (plane * plane_taps + tap) * inputs + block.inputs.begin;
      source_.load(arguments, {row, block.inputs.size() / merged_, columns.begin, columns.size()},
                   {corner + tap * area, side});
    }
  });
  if (!kernels_.sums_integers) return;
  for (float& weight : std::span(taps, plane_taps * area)) weight *= integer_weight_factor;
}

void WinogradWeights::pack(const Context& context, const ChannelBlock& block) const {
  alignas(cache_line) std::array<float, most_taps * area> values;
  alignas(cache_line) std::array<float, most_points_by_taps * area> halfway;
  const WinogradAxis& height = form_.height;
  const WinogradAxis& width = form_.width;
  const TransformKernel along_height = winograd_passes(set_, height.points(), height.taps).evaluate;
  const TransformKernel along_width = winograd_passes(set_, width.points(), width.taps).evaluate;
  const std::int64_t floats = block.inputs.size() * side;
  const std::int64_t step =
      block.depth_tap * tap_steps() + block.inputs.begin / kernels_.step_depth;

  load(context.arguments, block, values.data());
  along_height({.in = {values.data(), width.taps * area, area},
                .out = {halfway.data(), width.taps * area, area},
                .lines = width.taps,
                .floats = floats});
  for (int row = 0; row < height.points(); ++row) {
    along_width({.in = {&halfway[row * width.taps * area], area},
                 .out = {values.data(), area},
                 .floats = floats});
    for (int column = 0; column < width.points(); ++column) {
      float* const panel =
          at(context, block.group, row * width.points() + column, block.outputs.begin);
      kernels_.pack({&values[column * area], side}, block.inputs.size(), block.outputs.size(),
                    {panel + step * kernels_.panel_columns, kernels_.panel_step_bytes});
    }
  }
}

}  // namespace keirin::engines
