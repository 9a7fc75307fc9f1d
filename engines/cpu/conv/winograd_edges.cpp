#include "engines/cpu/conv/winograd_edges.hpp"

#include "engines/cpu/conv/winograd_guard.hpp"

namespace keirin::engines {
namespace {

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

/// The inputs that lie between the first window's end and the last one's start.
Range inner_inputs(const SpatialAxis& axis) {
  return overlap({0, axis.input},
                 {axis.input_at(0, axis.taps - 1), axis.input_at(axis.output - 1, 0) + 1});
}

}  // namespace

EdgeCheck::EdgeCheck(const Convolution& conv, const WinogradForm& form, InstructionSet set)
    : shape_(conv), image_(conv.problem, Role::x, set), survey_(survey_kernels(set)) {
  std::uint32_t* mask = corner_taps_.data();
  for (const Range rows : taps_at_ends(conv.height(), form.height)) {
    for (const Range columns : taps_at_ends(conv.width(), form.width)) {
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        *mask |= ((1U << columns.size()) - 1) << (row * form.width.taps + columns.begin);
      }
      ++mask;
    }
  }
}

bool EdgeCheck::is_swamped(const Arguments& arguments,
                           std::span<const std::uint32_t> faint_taps) const {
  const std::int64_t planes = shape_.depth().taps;
  const std::int64_t channels = shape_.groups * shape_.inputs;
  for (std::int64_t first = 0; first < channels; first += block_channels) {
    std::uint64_t exposed = 0;
    for (std::int64_t at = 0; at < std::min(block_channels, channels - first); ++at) {
      for (const std::uint32_t faint : faint_taps.subspan((first + at) * planes, planes)) {
        for (const std::uint32_t met : corner_taps_)
          exposed |= std::uint64_t{(met & ~faint) == 0} << at;
      }
    }
    if (exposed != 0 && has_huge_edge(arguments, first, exposed)) return true;
  }
  return false;
}

bool EdgeCheck::has_huge_edge(const Arguments& arguments, std::int64_t first,
                              std::uint64_t exposed) const {
  const auto& depth = shape_.axes[0];
  const auto& height = shape_.axes[1];
  const auto& width = shape_.axes[2];
  const Range channels = {first, std::min(first + block_channels, shape_.groups * shape_.inputs)};
  const Range inner_rows = inner_inputs(height);
  const Range inner_columns = inner_inputs(width);
  const auto is_inner = [&](std::int64_t line) {
    return inner_rows.begin <= line % height.input && line % height.input < inner_rows.end;
  };
  const auto include = [&](std::int64_t line, Range pixels, Magnitudes& largest) {
    const std::int64_t plane = line / height.input;
    Magnitudes values{};
    for (std::int64_t at = pixels.begin; at < pixels.end; ++at) {
      image_.load(arguments,
                  {plane / depth.input, plane % depth.input, line % height.input, {at, at + 1}},
                  channels, values.data(), sizeof(values));
      survey_.raise_to_magnitudes(values.data(), block_channels, largest.data());
    }
  };
  const std::int64_t lines = shape_.batch * depth.input * height.input;
  Magnitudes edge{};
  for (std::int64_t line = 0; line < lines; ++line) {
    const Range inner = is_inner(line) ? inner_columns : Range{};
    include(line, {0, inner.begin}, edge);
    include(line, {inner.end, width.input}, edge);
  }
  // An inner pixel meets every tap, and in most images the first line of them settles it.
  Magnitudes inner{};
  for (std::int64_t line = 0; line < lines && exposed != 0; ++line) {
    if (!is_inner(line)) continue;
    include(line, inner_columns, inner);
    for (int at = 0; at < block_channels; ++at) {
      if (edge[at] <= most_amplification * inner[at]) exposed &= ~(std::uint64_t{1} << at);
    }
  }
  return exposed != 0;
}

}  // namespace keirin::engines
