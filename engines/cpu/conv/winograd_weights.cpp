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

/// The taps that the first and the last input under the tiles meet in outputs that exist. A
/// stride's forms keep those inputs from all other taps.
std::array<Range, 2> taps_at_ends(const SpatialAxis& axis, const WinogradAxis& tiled) {
  const Range all = {0, axis.taps};
  if (axis.stride > 1) return {all, all};
  const auto met_by = [&](std::int64_t input) {
    return overlap(all, {input + axis.padding - axis.output + 1, input + axis.padding + 1});
  };
  const std::int64_t last = axis.input_at(tiled.tiles * tiled.outputs - 1, axis.taps - 1);
  return {met_by(std::max<std::int64_t>(0, -axis.padding)), met_by(std::min(axis.input - 1, last))};
}

std::array<std::uint32_t, 4> corner_taps(const ConvShape& shape, const WinogradForm& form) {
  std::array<std::uint32_t, 4> masks{};
  std::uint32_t* mask = masks.data();
  for (const Range rows : taps_at_ends(shape.height(), form.height)) {
    for (const Range columns : taps_at_ends(shape.width(), form.width)) {
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        *mask |= ((1U << columns.size()) - 1) << (row * form.width.taps + columns.begin);
      }
      ++mask;
    }
  }
  return masks;
}

/// `largest` is [tap][input].
std::uint32_t faint_among(const float* largest, int taps, std::int64_t inputs) {
  std::uint32_t faint = 0;
  for (std::int64_t input = 0; input < inputs; ++input) {
    float strongest = 0;
    for (int tap = 0; tap < taps; ++tap)
      strongest = std::max(strongest, largest[tap * side + input]);
    for (int tap = 0; tap < taps; ++tap) {
      if (most_amplification * largest[tap * side + input] < strongest) faint |= 1U << tap;
    }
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
      roles_(weight_roles(conv.problem)),
      corner_taps_(corner_taps(conv, form)) {}

Packing WinogradWeights::packing() const {
  return {"winograd" + to_string(Dims{form_.height.points(), form_.width.points(),
                                      kernels_.panel_columns, kernels_.step_depth, merged_}),
          floats() * sizeof(float) + sizeof(std::uint32_t), roles_};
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
  const std::atomic_ref faint(faint_taps(context));
  faint = 0;
  context.parallel_for(shape_.groups * planes * blocks, [&](std::int64_t index, int /*worker*/) {
    const Range inputs = part_of(shape_.inputs, blocks, index % blocks, side);
    std::array<float, most_taps * area> by_lane{};
    for_each_piece({0, shape_.outputs}, columns, columns, [&](Range outputs) {
      pack(context, {index / blocks / planes, index / blocks % planes, inputs, outputs},
           by_lane.data());
    });
    std::array<float, most_taps * side> largest{};
    for (std::int64_t row = 0; row < taps * side; ++row) {
      largest[row] = survey_kernels(set_).largest_magnitude({&by_lane[row * side], side}, 1, side);
    }
    faint.fetch_or(faint_among(largest.data(), taps, inputs.size()));
  });
}

bool WinogradWeights::neglect_a_corner(const Context& context) const {
  return std::ranges::any_of(corner_taps_,
                             [&](std::uint32_t met) { return (met & ~faint_taps(context)) == 0; });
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
