// Pooling, resampling and their gradients. Along each axis, each links an output to a few inputs,
// and the gradient follows the same links the other way.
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

std::vector<Link> resampled(ResampleMode mode, std::int64_t output, std::int64_t outputs,
                            std::int64_t inputs) {
  // The position is a fraction of whole numbers, so no rounding decides which input is nearest.
  const __int128 unit = 2 * __int128{outputs};
  const __int128 centre = (2 * __int128{output} + 1) * inputs - outputs;
  if (centre <= 0) return {{0, 1}};
  const auto left = static_cast<std::int64_t>(centre / unit);
  const __int128 beyond = centre % unit;
  if (left == inputs - 1 || beyond == 0) return {{left, 1}};
  if (mode == ResampleMode::nearest) return {{left + (2 * beyond >= unit ? 1 : 0), 1}};
  const double fraction = static_cast<double>(beyond) / static_cast<double>(unit);
  return {{left, 1 - fraction}, {left + 1, fraction}};
}

Links links_of(ResampleMode mode, const Dims& input, const Dims& result) {
  Links links{input.size() - 2};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const std::int64_t inputs = in_space(input, links.given_axes, 1)[axis];
    const std::int64_t outputs = in_space(result, links.given_axes, 1)[axis];
    for (std::int64_t output = 0; output < outputs; ++output) {
      links.lists[axis].push_back(resampled(mode, output, outputs, inputs));
    }
  }
  return links;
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

}  // namespace keirin::engines::definitions
