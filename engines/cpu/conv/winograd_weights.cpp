#include "engines/cpu/conv/winograd_weights.hpp"

#include "engines/cpu/conv/winograd_guard.hpp"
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

/// Of one input channel. `by_lane` is as `WinogradWeights::load` lays the taps out.
std::uint32_t faint_among(const float* by_lane, int taps) {
  std::array<float, most_taps> largest{};
  for (int tap = 0; tap < taps; ++tap)
    largest[tap] = std::ranges::max(std::span(by_lane + tap * area, side));
  const float strongest = std::ranges::max(largest);
  std::uint32_t faint = 0;
  for (int tap = 0; tap < taps; ++tap) {
    if (most_amplification * largest[tap] < strongest) faint |= 1U << tap;
  }
  return faint;
}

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
          floats() * sizeof(float) + masks() * sizeof(std::uint32_t), roles_};
}

float* WinogradWeights::at(const Context& context, std::int64_t group, std::int64_t point,
                           std::int64_t column) const {
  const std::int64_t in_panel = column % kernels_.panel_columns;
  return static_cast<float*>(context.packed) + (group * form_.points() + point) * point_pitch() +
         (column - in_panel) * steps() + in_panel;
}

void WinogradWeights::pack(const Context& context) const {
  const std::int64_t columns = std::min<std::int64_t>(side, kernels_.panel_columns);
  const std::int64_t blocks = ceil_div(shape_.inputs, side);
  const std::int64_t planes = shape_.depth().taps;
  const int taps = form_.height.taps * form_.width.taps;
  context.parallel_for(shape_.groups * planes * blocks, [&](std::int64_t index, int /*worker*/) {
    const Range inputs = part_of(shape_.inputs, blocks, index % blocks, side);
    const std::int64_t group = index / blocks / planes;
    const std::int64_t plane = index / blocks % planes;
    std::array<float, most_taps * area> by_lane{};
    for_each_piece({0, shape_.outputs}, columns, columns, [&](Range outputs) {
      pack(context, {group, plane, inputs, outputs}, by_lane.data());
    });
    for (std::int64_t input = inputs.begin; input < inputs.end; ++input) {
      faint_taps(context)[(group * shape_.inputs + input) * planes + plane] =
          faint_among(&by_lane[(input - inputs.begin) * side], taps);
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

/// Raises `largest`, which is laid out as `load` does, to the magnitudes of the block's weights.
void WinogradWeights::pack(const Context& context, const ChannelBlock& block,
                           float* largest) const {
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
  survey_kernels(set_).raise_to_magnitudes(values.data(), height.taps * width.taps * area, largest);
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
