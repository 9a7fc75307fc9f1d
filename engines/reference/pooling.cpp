// Pooling, resampling and their gradients. Along each axis, each links an output to a few inputs,
// and the gradient follows the same links the other way.
#include <map>

#include "engines/reference/cubic.hpp"
#include "engines/reference/definitions.hpp"
#include "engines/reference/taps.hpp"

namespace keirin::engines::definitions {
namespace {

struct Link {
  std::int64_t source;
  double weight;
  std::int64_t tap = 0;  ///< This axis's share of the tap's row-major position in the window.
};

using Links = SeparableTerms<Link>;

Links reversed(const Links& links, const Dims& input) {
  Links back{links.given_axes};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    back.lists[axis].resize(in_space(input, links.given_axes, 1)[axis]);
    for (std::int64_t output = 0; output < std::ssize(links.lists[axis]); ++output) {
      for (const auto& [source, weight, tap] : links.lists[axis][output]) {
        back.lists[axis][source].push_back({output, weight, tap});
      }
    }
  }
  return back;
}

/// Calls `visit(index, weight, tap)` for each element that is linked to the one at `index`.
void for_each_linked(const Links& links, const Dims& index, const auto& visit) {
  Dims source = index;
  links.for_each(index, [&](const Link& d, const Link& h, const Link& w) {
    place(source, links.given_axes, {d.source, h.source, w.source});
    visit(source, d.weight * h.weight * w.weight, d.tap + h.tap + w.tap);
  });
}

Element weighted_sum(Links links, const Stored& values) {
  return [links = std::move(links), values](const Dims& index) {
    Sum sum;
    for_each_linked(links, index, [&](const Dims& source, double weight, std::int64_t /*tap*/) {
      sum.add(rounded(weight * values(source)));
    });
    return sum.total();
  };
}

std::int64_t divisor_of(PoolMode mode, const WindowAxis& axis, std::int64_t output) {
  if (mode == PoolMode::average_window) return axis.taps;
  const bool padded = mode == PoolMode::average_padded;
  const std::int64_t begin = padded ? -axis.padding : 0;
  const std::int64_t end = axis.inputs + (padded ? std::max<std::int64_t>(axis.padding_end, 0) : 0);
  std::int64_t count = 0;
  for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
    count += begin <= axis.input_at(output, tap) && axis.input_at(output, tap) < end;
  }
  return count;
}

Links links_of(const Pool& pool, const Dims& input, const Dims& result) {
  Links links{pool.window.size.size()};
  std::int64_t tap_stride = 1;
  for (int position = spatial_axes - 1; position >= 0; --position) {
    const WindowAxis axis = axis_of(pool.window, input, result, position);
    links.lists[position].resize(axis.outputs);
    axis.for_each_tap([&](std::int64_t output, std::int64_t tap, std::int64_t source) {
      std::vector<Link>& list = links.lists[position][output];
      const double weight =
          list.empty() ? 1.0 / divisor_of(pool.mode, axis, output) : list[0].weight;
      list.push_back({source, weight, tap * tap_stride});
    });
    tap_stride *= axis.taps;
  }
  return links;
}

/// The links of an output along one of the spatial axes. Its position is a fraction of whole
/// numbers, so no rounding decides which input is nearest, or which has no weight.
std::vector<Link> interpolated(const Interpolate& options, int axis, std::int64_t output,
                               std::int64_t inputs) {
  using Wide = __int128;
  const Wide position = Wide{output} * options.step[axis] + options.offset[axis];
  const Wide divisor = options.divisor[axis];
  const auto clamped = [&](Wide input) {
    return static_cast<std::int64_t>(std::clamp<Wide>(input, 0, inputs - 1));
  };
  if (options.mode == ResampleMode::nearest) return {{clamped(position / divisor), 1}};
  const Wide unit = options.widening[axis];
  const Wide reach = 2 * unit / divisor + 1;
  std::map<std::int64_t, double> weights;
  double total = 0;
  for (Wide input = position / divisor - reach; input <= position / divisor + reach; ++input) {
    if (options.exclude_outside && input != clamped(input)) continue;
    const Wide distance = std::max(input * divisor - position, position - input * divisor);
    const double weight = options.mode == ResampleMode::linear
                              ? static_cast<double>(std::max<Wide>(unit - distance, 0))
                              : cubic(static_cast<double>(distance) / static_cast<double>(unit),
                                      options.cubic_coefficient);
    weights[clamped(input)] += weight;
    total += weight;
  }
  std::vector<Link> links;
  for (const auto& [source, weight] : weights) {
    if (weight != 0 && total != 0) links.push_back({source, weight / total});
  }
  return links;
}

Links links_of(const Interpolate& options, const Dims& input) {
  Links links{options.size.size()};
  const int lacking = spatial_axes - links.given_axes;
  for (int axis = 0; axis < lacking; ++axis) links.lists[axis] = {{Link{0, 1}}};
  for (int axis = 0; axis < links.given_axes; ++axis) {
    for (std::int64_t output = 0; output < options.size[axis]; ++output) {
      links.lists[lacking + axis].push_back(interpolated(options, axis, output, input[axis + 2]));
    }
  }
  return links;
}

/// Output o lies at (o + 1/2) * inputs / outputs - 1/2, to which `nearest` adds a half.
Links links_of(ResampleMode mode, const Dims& input, const Dims& result) {
  Interpolate options = {.mode = mode, .size = result.from(2)};
  for (int axis = 2; axis < input.size(); ++axis) {
    options.step.push_back(2 * input[axis]);
    options.offset.push_back(input[axis] - (mode == ResampleMode::nearest ? 0 : result[axis]));
    options.divisor.push_back(2 * result[axis]);
  }
  options.widening = options.divisor;
  return links_of(options, input);
}

}  // namespace

Element define(const Pool& pool, const Inputs& inputs, Role output) {
  const Problem& problem = inputs.problem;
  const Stored x = inputs(Role::x);
  Links links = links_of(pool, x.dims(), problem[Role::result].dims);
  if (pool.mode != PoolMode::max) return weighted_sum(std::move(links), x);
  const double lowest = lowest_of(problem[Role::x].type);
  const double no_tap = output == Role::indices && problem[output].type == u8 ? 255 : -1;
  return [=, links = std::move(links)](const Dims& index) -> Expected {
    double maximum = lowest;
    double chosen = no_tap;
    for_each_linked(links, index, [&](const Dims& source, double /*weight*/, std::int64_t tap) {
      const double value = x(source);
      if (chosen != no_tap && (std::isnan(maximum) || value <= maximum)) return;
      maximum = value;
      chosen = static_cast<double>(tap);
    });
    return {output == Role::indices ? chosen : maximum};
  };
}

Element define(const PoolGradient& gradient, const Inputs& inputs, Role /*output*/) {
  const Stored dy = inputs(Role::dy);
  const Dims& dx = inputs.problem[Role::result].dims;
  Links links = reversed(links_of(gradient.forward, dx, dy.dims()), dx);
  if (gradient.forward.mode != PoolMode::max) return weighted_sum(std::move(links), dy);
  return [links = std::move(links), dy, indices = inputs(Role::indices)](const Dims& index) {
    Sum sum;
    for_each_linked(links, index, [&](const Dims& source, double /*weight*/, std::int64_t tap) {
      if (indices(source) == static_cast<double>(tap)) sum.add({dy(source)});
    });
    return sum.total();
  };
}

Element define(const Resample& resample, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  return weighted_sum(links_of(resample.mode, x.dims(), inputs.problem[Role::result].dims), x);
}

Element define(const ResampleGradient& gradient, const Inputs& inputs, Role /*output*/) {
  const Stored dy = inputs(Role::dy);
  const Dims& dx = inputs.problem[Role::result].dims;
  return weighted_sum(reversed(links_of(gradient.mode, dx, dy.dims()), dx), dy);
}

Element define(const Interpolate& options, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  Links links = links_of(options, x.dims());
  if (options.mode != ResampleMode::nearest) return weighted_sum(std::move(links), x);
  return [links = std::move(links), x](const Dims& index) {
    Number picked;
    for_each_linked(links, index, [&](const Dims& source, double /*weight*/, std::int64_t /*tap*/) {
      picked = x.number(source);
    });
    return picked;
  };
}

Element define(const InterpolateGradient& gradient, const Inputs& inputs, Role /*output*/) {
  const Dims& dx = inputs.problem[Role::result].dims;
  return weighted_sum(reversed(links_of(gradient.forward, dx), dx), inputs(Role::dy));
}

}  // namespace keirin::engines::definitions
