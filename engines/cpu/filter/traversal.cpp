#include "engines/cpu/filter/traversal.hpp"

namespace keirin::engines::filter {
namespace {

/// The share of one axis in a source line.
SourceLine source_along(int axis, const AxisFilter& filter, const Taps& taps, std::int64_t tap,
                        const Tile& tile, const LabelledVolume& from) {
  const std::int64_t position = taps.first + tap * filter.step - tile.inputs[axis].begin;
  return {position * from.values.strides[axis], position * from.labels.strides[axis],
          filter.weight(taps, tap), filter.label(taps, tap)};
}

bool is_gapless(const Volume& volume, const AxisSweep& sweep) {
  return volume.strides[width] == sweep.channels * volume.channel_stride;
}

PixelLines row_of(const Volume& volume, std::int64_t plane, std::int64_t row) {
  PixelLines lines = volume.lines(width, height, plane);
  lines.data += row * lines.pitch;
  return lines;
}

}  // namespace

void sweep_directly(AxisSweep sweep, const SeparableFilter& filter, const Tile& tile,
                    const LabelledVolume& from, const LabelledVolume& to, SourceLine* sources) {
  sweep.is_gapless = is_gapless(from.values, sweep) && is_gapless(to.values, sweep) &&
                     !from.labels.data && !to.labels.data;
  sweep.input = row_of(from.values, 0, 0);
  sweep.input_labels = row_of(from.labels, 0, 0);
  sweep.input.pitch *= filter[height].advance;
  sweep.input_labels.pitch *= filter[height].advance;
  // Rows whose taps are alike share the setting up. That costs gathering so much that it also takes
  // rows together that are a period apart.
  const std::int64_t period = sweep.gather ? filter[height].period : 1;
  const std::int64_t rows_in_tile = tile.outputs[height].size();
  for (std::int64_t plane = 0; plane < tile.outputs[depth].size(); ++plane) {
    const Taps& planes = filter[depth].taps[tile.outputs[depth].begin + plane];
    const auto sweep_rows = [&](std::int64_t row, const Taps& rows) {
      SourceLine* end = sources;
      for (std::int64_t d = 0; d < planes.count; ++d) {
        const SourceLine outer = source_along(depth, filter[depth], planes, d, tile, from);
        for (std::int64_t h = 0; h < rows.count; ++h) {
          const SourceLine inner = source_along(height, filter[height], rows, h, tile, from);
          if (outer.weight == 0 || inner.weight == 0) continue;
          *end++ = {outer.input + inner.input, outer.labels + inner.labels,
                    outer.weight * inner.weight, outer.label + inner.label};
        }
      }
      sweep.sources = {sources, end};
      sweep.output = row_of(to.values, plane, row);
      sweep.output.pitch *= period;
      sweep.output_labels = row_of(to.labels, plane, row);
      sweep.line_taps = &rows;
      sweep.divisor = planes.divisor;
      run(sweep);
    };
    for (std::int64_t phase = 0; phase < std::min(period, rows_in_tile); ++phase) {
      for (std::int64_t row = phase; row < rows_in_tile; row += sweep.lines * period) {
        const Taps& rows = filter[height].taps[tile.outputs[height].begin + row];
        sweep.lines = std::min(period == filter[height].period ? rows.run : 1,
                               ceil_div(rows_in_tile - row, period));
        sweep_rows(row, rows);
      }
    }
  }
}

void sweep_axis(AxisSweep sweep, const SeparableFilter& filter, int axis, const Box& box,
                const LabelledVolume& from, const LabelledVolume& to) {
  const int across = axis == width ? height : width;
  const int outer = filter_axes - axis - across;
  const bool gapless = is_gapless(from.values, sweep) && is_gapless(to.values, sweep);
  sweep.is_gapless = axis == width && gapless && !to.labels.data;
  sweep.lines = box[across].size();
  const bool divides = axis == width && !to.labels.data;
  if (divides) sweep.line_taps = filter[height].taps.data() + box[height].begin;
  if (axis != width && gapless) {
    sweep.channels *= std::exchange(sweep.lines, 1);  // A row is then one long pixel.
  }
  for (std::int64_t position = 0; position < box[outer].size(); ++position) {
    sweep.input = from.values.lines(axis, across, position);
    sweep.output = to.values.lines(axis, across, position);
    sweep.input_labels = from.labels.lines(axis, across, position);
    sweep.output_labels = to.labels.lines(axis, across, position);
    if (divides) sweep.divisor = filter[depth].taps[box[depth].begin + position].divisor;
    run(sweep);
  }
}

}  // namespace keirin::engines::filter
