// Resampling and its gradient as separable filters.
#include <numeric>

#include "engines/cpu/filter/filtering.hpp"

namespace keirin::engines {
namespace {

using namespace filter;

AxisFilter forward_filter(ResampleMode mode, std::int64_t inputs, std::int64_t outputs) {
  AxisFilter filter = {.taps = std::vector<Taps>(outputs), .weight_step = 1};
  if (inputs == 0 || outputs == 0) return filter;
  filter.period = outputs / std::gcd(inputs, outputs);
  filter.advance = inputs / std::gcd(inputs, outputs);
  // An output lies at (2 * output + 1) * inputs / (2 * outputs) - 1/2, which is kept as a fraction.
  const std::int64_t denominator = 2 * outputs;
  for (std::int64_t output = 0; output < outputs; ++output) {
    const std::int64_t centre = (2 * output + 1) * inputs;
    const std::int64_t position =
        std::clamp<std::int64_t>(centre - outputs, 0, (inputs - 1) * denominator);
    const std::int64_t beyond = position % denominator;
    if (mode == ResampleMode::nearest || beyond == 0) {
      filter.taps[output] = {.first = centre / denominator, .count = 1};
      continue;
    }
    filter.taps[output] = {
        .first = position / denominator, .count = 2, .first_weight = std::ssize(filter.weights)};
    for (const double share : {denominator - beyond, beyond}) {
      filter.weights.push_back(static_cast<float>(share / denominator));
    }
  }
  return filter;
}

/// The outputs that read one input are consecutive, so they are its taps in the other direction.
AxisFilter transposed(const AxisFilter& forward, std::int64_t inputs) {
  AxisFilter filter = {.taps = std::vector<Taps>(inputs),
                       .weight_step = 1,
                       .period = forward.advance,
                       .advance = forward.period};
  const auto end_of = [](const Taps& taps) { return taps.first + taps.count; };
  std::int64_t first = 0;
  for (std::int64_t input = 0; input < inputs; ++input) {
    while (first < forward.outputs() && end_of(forward.taps[first]) <= input) ++first;
    Taps& taps = filter.taps[input] = {.first = first, .first_weight = std::ssize(filter.weights)};
    for (std::int64_t output = first;
         output < forward.outputs() && forward.taps[output].first <= input; ++output) {
      const Taps& reader = forward.taps[output];
      filter.weights.push_back(forward.weight(reader, input - reader.first));
      ++taps.count;
    }
  }
  return filter;
}

FilterWork forward(const Problem& problem) {
  const Dims& input = problem[Role::x].dims;
  FilterWork work;
  for (int axis = 2; axis < input.size(); ++axis) {
    work.filter[filter_axis(axis - 2, input.size())] =
        forward_filter(problem.as<Resample>().mode, input[axis], problem[Role::result].dims[axis]);
  }
  return work;
}

FilterWork gradient(const Problem& problem) {
  const Dims& input = problem[Role::result].dims;
  const ResampleMode mode = problem.as<ResampleGradient>().mode;
  FilterWork work;
  for (int axis = 2; axis < input.size(); ++axis) {
    work.filter[filter_axis(axis - 2, input.size())] =
        transposed(forward_filter(mode, input[axis], problem[Role::dy].dims[axis]), input[axis]);
  }
  return work;
}

}  // namespace

Engine cpu_resample_filter() {
  return filter_engine("cpu.resample.filter", OpKind::resample, forward);
}

Engine cpu_resample_gradient() {
  return filter_engine("cpu.resample.gradient", OpKind::resample_gradient, gradient);
}

}  // namespace keirin::engines
