// Pooling and its gradient as separable filters. A maximum or a sum over a box is one along each
// axis in turn, and each average's divisor is a product over the axes.
#include <bit>
#include <numeric>

#include "engines/cpu/filter/filtering.hpp"
#include "engines/cpu/simd/at_most.hpp"
#include "engines/cpu/simd/congruence.hpp"

namespace keirin::engines {
namespace {

using namespace filter;

/// One spatial axis of a pooling.
struct PoolAxis {
  PoolAxis(const Pool& pool, int axis, const Dims& input, const Dims& output)
      : mode(pool.mode),
        inputs(input[axis + 2]),
        outputs(output[axis + 2]),
        size(pool.window.size[axis]),
        stride(pool.window.stride[axis]),
        dilation(pool.window.dilation[axis]),
        padding(pool.window.padding[axis]),
        padding_end(std::max<std::int64_t>(0, pool.window.padding_end[axis])),
        label_unit(pool.window.size.from(axis + 1).product()) {}

  std::int64_t position(std::int64_t output, std::int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }

  /// The taps of an output whose positions are within `begin..end`.
  Range taps_within(std::int64_t output, std::int64_t begin, std::int64_t end) const {
    const auto first_from = [&](std::int64_t limit) {
      const std::int64_t distance = std::max<std::int64_t>(0, limit - position(output, 0));
      return std::min(size, dilation == 1 ? distance : ceil_div(distance, dilation));
    };
    return {first_from(begin), std::max(first_from(begin), first_from(end))};
  }

  float divisor(std::int64_t output) const {
    if (mode == PoolMode::average_window) return size;
    const Range counted = mode == PoolMode::average_padded
                              ? taps_within(output, -padding, inputs + padding_end)
                              : taps_within(output, 0, inputs);
    return std::max<std::int64_t>(1, counted.size());
  }

  PoolMode mode;
  std::int64_t inputs;
  std::int64_t outputs;
  std::int64_t size;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t padding;
  std::int64_t padding_end;
  std::int64_t label_unit;  ///< What one tap along this axis adds to an index.
};

AxisFilter forward_filter(const PoolAxis& axis) {
  AxisFilter filter = {.taps = std::vector<Taps>(axis.outputs),
                       .step = axis.dilation,
                       .label_step = static_cast<float>(axis.label_unit),
                       .period = 1,
                       .advance = axis.stride};
  for (std::int64_t output = 0; output < axis.outputs; ++output) {
    const Range inside = axis.taps_within(output, 0, axis.inputs);
    filter.taps[output] = {.first = axis.position(output, inside.begin),
                           .count = inside.size(),
                           .first_label = static_cast<float>(inside.begin * axis.label_unit),
                           .divisor = axis.divisor(output)};
  }
  filter.find_pivots();
  return filter;
}

/// An average's gradient is a sum of fractions, and brings them to this denominator so that it
/// divides once. It is the divisors' least common multiple, if the numerators stay small enough to
/// be exact. It is scaled into 1/2..1 by a power of two, so that they cannot overflow either.
float common_denominator(const PoolAxis& axis) {
  constexpr std::int64_t most = 1 << 10;
  std::int64_t common = static_cast<std::int64_t>(axis.divisor(axis.outputs / 2));
  for (std::int64_t output = 0; output < axis.outputs; ++output) {
    const std::int64_t next = std::lcm(common, static_cast<std::int64_t>(axis.divisor(output)));
    if (next <= most) common = next;
  }
  return static_cast<float>(common) / static_cast<float>(std::bit_ceil<std::uint64_t>(common));
}

/// The windows that hold an input are evenly spaced, and so are the taps by which they hold it.
AxisFilter gradient_filter(const PoolAxis& axis) {
  const std::int64_t common = std::gcd(axis.stride, axis.dilation);
  const std::int64_t step = axis.dilation / common;
  const std::int64_t tap_step = axis.stride / common;
  AxisFilter filter = {.taps = std::vector<Taps>(axis.inputs),
                       .weights = std::vector<float>(axis.outputs),
                       .step = step,
                       .weight_step = step,
                       .label_step = static_cast<float>(-tap_step * axis.label_unit),
                       .period = axis.stride};
  const float denominator = axis.mode == PoolMode::max ? 1 : common_denominator(axis);
  for (std::int64_t output = 0; output < axis.outputs; ++output) {
    filter.weights[output] = denominator / axis.divisor(output);
  }
  const Congruence falls_on_a_tap(axis.stride, axis.dilation);
  for (std::int64_t input = 0; input < axis.inputs; ++input) {
    const auto distance = [&](std::int64_t output) { return input - axis.position(output, 0); };
    const std::int64_t span = (axis.size - 1) * axis.dilation;
    const std::int64_t last = std::min(axis.outputs - 1, floor_div(distance(0), axis.stride));
    const std::int64_t nearest =
        std::max<std::int64_t>(0, -floor_div(span - distance(0), axis.stride));
    const std::int64_t first = falls_on_a_tap.solve(distance(0), nearest).value_or(last + 1);
    if (first > last) continue;
    const std::int64_t tap = distance(first) / axis.dilation;
    filter.taps[input] = {.first = first,
                          .count = (last - first) / step + 1,
                          .first_weight = first,
                          .first_label = static_cast<float>(tap * axis.label_unit),
                          .divisor = denominator};
  }
  return filter;
}

SeparableFilter filter_of(const Pool& pool, const Dims& input, const Dims& output,
                          AxisFilter (*make)(const PoolAxis&)) {
  SeparableFilter filter;
  for (int axis = 0; axis < input.size() - 2; ++axis) {
    filter[filter_axis(axis, input.size())] = make(PoolAxis(pool, axis, input, output));
  }
  return filter;
}

FilterWork forward(const Problem& problem) {
  const auto& pool = problem.as<Pool>();
  const TensorSpec& x = problem[Role::x];
  FilterWork work = {Fold::average,
                     filter_of(pool, x.dims, problem[Role::result].dims, forward_filter)};
  if (pool.mode != PoolMode::max) return work;
  work.fold = problem.has(Role::indices) ? Fold::labelled_max : Fold::max;
  work.without_taps = lowest_of(x.type);
  return work;
}

FilterWork gradient(const Problem& problem) {
  const Pool& pool = problem.as<PoolGradient>().forward;
  return {pool.mode == PoolMode::max ? Fold::route : Fold::blend,
          filter_of(pool, problem[Role::result].dims, problem[Role::dy].dims, gradient_filter)};
}

std::int64_t indexed_taps(const Problem& problem) {
  if (!problem.has(Role::indices)) return 0;
  const Pool& pool =
      problem.kind() == OpKind::pool ? problem.as<Pool>() : problem.as<PoolGradient>().forward;
  return pool.window.size.product();
}

Engine pool_engine(std::string name, OpKind op, FilterWork (*describe)(const Problem&)) {
  Engine engine = filter_engine(std::move(name), op, describe);
  engine.needs.push_back(at_most(1 << 24, "taps, so that f32 holds every index", indexed_taps));
  return engine;
}

}  // namespace

Engine cpu_pool_filter() { return pool_engine("cpu.pool.filter", OpKind::pool, forward); }

Engine cpu_pool_gradient() {
  return pool_engine("cpu.pool.gradient", OpKind::pool_gradient, gradient);
}

}  // namespace keirin::engines
