// A run of outputs whose taps are alike is folded by one call for each group of taps. A window of
// more taps than a group holds goes on from what the group before it stored.
#include "engines/cpu/filter/axis_sweep.hpp"

#include <limits>

#include "engines/cpu/filter/row_gather.hpp"

namespace keirin::engines::filter {
namespace {

void fold(const FoldKernels& kernels, Group& group, std::int64_t channels) {
  // Overlapping vectors would add some channels' taps twice to a sum that is resumed.
  const bool overlaps = !group.resumes && channels >= kernels.fewest_channels;
  const std::int64_t whole_vectors = channels & -kernels.lanes;  // The lanes are a power of two.
  group.channels = {0, overlaps ? channels : whole_vectors};
  if (group.channels.size() > 0) {
    (group.resumes ? kernels.resumed : kernels.first[group.count - 1])(group);
  }
  group.channels = {group.channels.end, channels};
  if (group.channels.size() > 0) kernels.ragged(group);
}

void fill_without_taps(const AxisSweep& sweep, const Group& group) {
  const Type type = sweep.kernels->output_type;
  for (std::int64_t line = 0; line < group.lines.times; ++line) {
    for (std::int64_t repeat = 0; repeat < group.run.times; ++repeat) {
      std::byte* pixel = group.output + line * group.lines.output + repeat * group.run.output;
      if (type == f32) {
        std::fill_n(reinterpret_cast<float*>(pixel), sweep.channels, sweep.without_taps);
      }
      for (std::int64_t channel = 0; type != f32 && channel < sweep.channels; ++channel) {
        write_element(type, pixel, channel, sweep.without_taps);
      }
      if (!group.output_labels) continue;
      std::byte* labels =
          group.output_labels + line * group.lines.output_labels + repeat * group.run.output_labels;
      std::fill_n(reinterpret_cast<float*>(labels), sweep.channels,
                  std::numeric_limits<float>::infinity());
    }
  }
}

void gather(const AxisSweep& sweep) {
  const GatherTables& tables = sweep.gather->tables;
  if (!sweep.sources.empty()) return sweep.gather->kernel(sweep, tables);
  for (std::int64_t plane = 0; plane < tables.planes_of(sweep.channels); ++plane) {
    for (std::int64_t line = 0; line < sweep.lines; ++line) {
      std::byte* row = sweep.output.data + plane * sweep.output.channel + line * sweep.output.pitch;
      std::fill_n(reinterpret_cast<float*>(row), sweep.outputs.size() * tables.channels,
                  sweep.without_taps);
    }
  }
}

void fold_run(const AxisSweep& sweep, const Taps& taps, Group& group) {
  const AxisFilter& filter = *sweep.filter;
  std::int64_t left = (taps.count - taps.holes) * std::ssize(sweep.sources);
  if (left == 0) return fill_without_taps(sweep, group);
  const std::int64_t beyond_first = std::max<std::int64_t>(0, left - sweep.kernels->most_taps);
  group.count = static_cast<int>(left - round_up(beyond_first, resumed_group_taps));
  group.resumes = false;
  group.divisor = sweep.divisor * taps.divisor;
  // Pixels that follow each other on both sides are one long pixel, whose vectors are full.
  const Repeat run = group.run;
  const bool merges = sweep.is_gapless && filter.slides_by_one();
  const std::int64_t channels = sweep.channels * (merges ? std::exchange(group.run.times, 1) : 1);
  int filled = 0;
  for (const SourceLine& source : sweep.sources) {
    for (std::int64_t tap = 0; tap < taps.count; ++tap) {
      if (taps.holes > 0 && filter.weight(taps, tap) == 0) continue;
      const std::int64_t position = taps.first - sweep.first_input + tap * filter.step;
      group.taps[filled] = {
          sweep.input.data + source.input + position * sweep.input.step,
          sweep.input_labels.data + source.labels + position * sweep.input_labels.step,
          source.weight * filter.weight(taps, tap), source.label + filter.label(taps, tap)};
      if (++filled < group.count) continue;
      left -= std::exchange(filled, 0);
      group.line_taps = left == 0 ? sweep.line_taps : nullptr;
      fold(*sweep.kernels, group, channels);
      group.count = resumed_group_taps;
      group.resumes = true;
    }
  }
  group.run = run;
}

}  // namespace

void run(const AxisSweep& sweep) {
  if (sweep.gather) return gather(sweep);
  if (sweep.sliding) return sweep.sliding(sweep);
  const AxisFilter& filter = *sweep.filter;
  const auto [begin, end] = sweep.outputs;
  Group group;
  group.lines = {sweep.lines, sweep.input.pitch, sweep.input_labels.pitch, sweep.output.pitch,
                 sweep.output_labels.pitch};
  group.run = {0, filter.advance * sweep.input.step, filter.advance * sweep.input_labels.step,
               filter.period * sweep.output.step, filter.period * sweep.output_labels.step};
  for (std::int64_t phase = begin; phase < std::min(end, begin + filter.period); ++phase) {
    for (std::int64_t position = phase; position < end;
         position += group.run.times * filter.period) {
      const Taps& taps = filter.taps[position];
      group.run.times = taps.run;
      if (position + (taps.run - 1) * filter.period >= end) {
        group.run.times = ceil_div(end - position, filter.period);
      }
      group.output = sweep.output.data + (position - begin) * sweep.output.step;
      group.output_labels =
          sweep.output_labels.data + (position - begin) * sweep.output_labels.step;
      fold_run(sweep, taps, group);
    }
  }
}

}  // namespace keirin::engines::filter
