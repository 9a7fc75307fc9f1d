// Resampling, interpolation and their gradients as separable filters.
#include <numeric>

#include "engines/cpu/filter/filtering.hpp"

namespace keirin::engines {
namespace {

using namespace filter;
using Wide = __int128;

Wide floor_quotient(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

/// Of a tap that is `distance / unit` away, before the weights are scaled to add up to 1.
double tap_weight(const Interpolate& options, Wide distance, std::int64_t unit) {
  if (options.mode == ResampleMode::linear) return static_cast<double>(unit - distance);
  const double a = options.cubic_coefficient;
  const double t = static_cast<double>(distance) / static_cast<double>(unit);
  return t <= 1 ? (t - 1) * ((a + 2) * t * t - t - 1) : a * (t - 1) * (t - 2) * (t - 2);
}

/// Gives the next output the taps from `first` on, less those of weight 0 at either end.
void append_taps(AxisFilter& filter, std::int64_t first, std::span<const float> weights) {
  for (; !weights.empty() && weights.front() == 0; ++first) weights = weights.subspan(1);
  while (!weights.empty() && weights.back() == 0) weights = weights.first(weights.size() - 1);
  filter.taps.push_back(
      {.first = first, .count = std::ssize(weights), .holes = std::ranges::count(weights, 0.F)});
  if (weights.size() == 1 && weights[0] == 1) return;  // That is the table's first weight.
  filter.taps.back().first_weight = std::ssize(filter.weights);
  filter.weights.insert(filter.weights.end(), weights.begin(), weights.end());
}

AxisFilter forward_filter(const Interpolate& options, int axis, std::int64_t inputs) {
  const std::int64_t outputs = options.size[axis];
  if (inputs == 0 || outputs == 0) return {.taps = std::vector<Taps>(outputs)};
  const std::int64_t step = options.step[axis];
  const std::int64_t divisor = options.divisor[axis];
  const std::int64_t unit = options.widening[axis];
  AxisFilter filter = {.taps = {}, .weight_step = 1};
  filter.taps.reserve(outputs);
  if (const std::int64_t factor = step > 0 ? std::gcd(step, divisor) : 0;
      factor > 0 && divisor / factor <= outputs && step / factor <= inputs) {
    filter.period = divisor / factor;
    filter.advance = step / factor;
  }
  const auto clamped = [&](Wide input) {
    return static_cast<std::int64_t>(std::clamp<Wide>(input, 0, inputs - 1));
  };
  const Wide reach = Wide{unit} * (options.mode == ResampleMode::cubic ? 2 : 1);
  std::vector<double> sums;
  std::vector<float> weights;
  for (std::int64_t output = 0; output < outputs; ++output) {
    const Wide position = Wide{output} * step + options.offset[axis];
    if (options.mode == ResampleMode::nearest) {
      filter.taps.push_back({.first = clamped(position / divisor), .count = 1});
      continue;
    }
    const Wide first = floor_quotient(position - reach, divisor) + 1;
    const Wide last = floor_quotient(position + reach - 1, divisor);
    sums.assign(clamped(last) - clamped(first) + 1, 0);
    double total = 0;
    for (Wide input = first; input <= last; ++input) {
      if (options.exclude_outside && input != clamped(input)) continue;
      const Wide ahead = input * divisor - position;
      const double weight = tap_weight(options, ahead < 0 ? -ahead : ahead, unit);
      sums[clamped(input) - clamped(first)] += weight;
      total += weight;
    }
    weights.clear();
    for (const double sum : sums)
      weights.push_back(total == 0 ? 0 : static_cast<float>(sum / total));
    append_taps(filter, clamped(first), weights);
  }
  return filter;
}

/// The outputs that read one input are its taps in the other direction.
AxisFilter transposed(const AxisFilter& forward, std::int64_t inputs) {
  std::vector<Range> readers(inputs);
  for (std::int64_t output = 0; output < forward.outputs(); ++output) {
    const Taps& taps = forward.taps[output];
    for (Range& range : std::span(readers).subspan(taps.first, taps.count)) {
      range = {range.size() == 0 ? output : range.begin, output + 1};
    }
  }
  AxisFilter filter = {
      .taps = {}, .weight_step = 1, .period = forward.advance, .advance = forward.period};
  filter.taps.reserve(inputs);
  std::vector<float> weights;
  for (std::int64_t input = 0; input < inputs; ++input) {
    weights.clear();
    for (std::int64_t output = readers[input].begin; output < readers[input].end; ++output) {
      const Taps& reader = forward.taps[output];
      const std::int64_t tap = input - reader.first;
      weights.push_back(0 <= tap && tap < reader.count ? forward.weight(reader, tap) : 0);
    }
    append_taps(filter, readers[input].begin, weights);
  }
  return filter;
}

/// `input` is the dimensions of the forward operation's image.
FilterWork work_of(const Interpolate& options, const Dims& input, bool is_gradient) {
  FilterWork work;
  for (int axis = 0; axis < options.size.size(); ++axis) {
    AxisFilter& filter = work.filter[filter_axis(axis, input.size())];
    filter = forward_filter(options, axis, input[axis + 2]);
    if (is_gradient) filter = transposed(filter, input[axis + 2]);
  }
  return work;
}

/// Half-pixel centres. `nearest` rounds down, so its outputs lie half a pixel further on.
Interpolate half_pixel(ResampleMode mode, const Dims& from, const Dims& to) {
  Interpolate options = {mode, to.from(2), from.from(2), from.from(2), to.from(2)};
  for (int axis = 0; axis < options.size.size(); ++axis) {
    if (mode != ResampleMode::nearest) options.offset[axis] -= options.size[axis];
    options.step[axis] *= 2;
    options.divisor[axis] *= 2;
  }
  options.widening = options.divisor;
  return options;
}

FilterWork resampling(const Problem& problem) {
  const Dims& input = problem[Role::x].dims;
  const ResampleMode mode = problem.as<Resample>().mode;
  return work_of(half_pixel(mode, input, problem[Role::result].dims), input, false);
}

FilterWork resampling_gradient(const Problem& problem) {
  const Dims& input = problem[Role::result].dims;
  const ResampleMode mode = problem.as<ResampleGradient>().mode;
  return work_of(half_pixel(mode, input, problem[Role::dy].dims), input, true);
}

FilterWork interpolation(const Problem& problem) {
  FilterWork work = work_of(problem.as<Interpolate>(), problem[Role::x].dims, false);
  // A blend would round an s32, but the maximum of one tap keeps it.
  if (problem.anchor_type() == s32) work.fold = Fold::max;
  return work;
}

FilterWork interpolation_gradient(const Problem& problem) {
  return work_of(problem.as<InterpolateGradient>().forward, problem[Role::result].dims, true);
}

}  // namespace

Engine cpu_resample_filter() {
  return filter_engine("cpu.resample.filter", OpKind::resample, resampling);
}

Engine cpu_resample_gradient() {
  return filter_engine("cpu.resample.gradient", OpKind::resample_gradient, resampling_gradient);
}

Engine cpu_interpolate_filter() {
  return filter_engine("cpu.interpolate.filter", OpKind::interpolate, interpolation);
}

Engine cpu_interpolate_gradient() {
  return filter_engine("cpu.interpolate.gradient", OpKind::interpolate_gradient,
                       interpolation_gradient);
}

}  // namespace keirin::engines
