// Grid sampling, RoI align and their gradients. Each output blends the pixels near some positions
// that are data. Which pixels those are jumps with a position, so a position is computed in the
// operation's own type, step by step as docs/operations.md writes it. All that follows is in
// double.
#include <fmt/format.h>

#include "engines/reference/cubic.hpp"
#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
namespace {

/// A pixel along one axis.
struct Tap {
  std::int64_t pixel;
  Expected weight;
};
using Taps = std::vector<Tap>;

/// What one output reads: every combination of a tap from each axis.
struct Footprint {
  std::int64_t image = 0;
  std::vector<Taps> axes = {};
  double samples = 1;      ///< What the sum is divided by.
  bool has_zeros = false;  ///< Whether a tap was left out, being outside or of weight 0.

  /// Calls `visit(index of x, weight)`.
  void for_each(std::int64_t channel, const auto& visit) const {
    Dims counts;
    for (const Taps& taps : axes) counts.push_back(std::ssize(taps));
    whole_of(counts).for_each([&](const Dims& chosen) {
      Dims source = {image, channel};
      Expected weight = {1};
      for (int axis = 0; axis < chosen.size(); ++axis) {
        source.push_back(axes[axis][chosen[axis]].pixel);
        weight = weight * axes[axis][chosen[axis]].weight;
      }
      visit(source, weight);
    });
  }
};

/// By an index of the forward result, whose channel does not matter.
using Footprints = std::function<Footprint(const Dims& output)>;

const Tap undefined_tap = {0, {std::numeric_limits<double>::quiet_NaN()}};

Element blended(const Footprints& footprints, const Stored& x) {
  return [=](const Dims& index) {
    const Footprint footprint = footprints(index);
    Sum sum;
    footprint.for_each(index[1], [&](const Dims& source, const Expected& weight) {
      sum.add(weight * Expected{x(source)});
    });
    return sum.total() / rounded(footprint.samples);
  };
}

/// The gradient of `blended` with respect to an x of these dimensions.
Element scattered(const Footprints& footprints, const Stored& dy, const Dims& dims) {
  struct Reader {
    Dims output;
    Expected weight;
  };
  const Dims pixels = with(dims, 1, 1);
  auto readers = std::make_shared<std::vector<std::vector<Reader>>>(pixels.product());
  whole_of(with(dy.dims(), 1, 1)).for_each([&](const Dims& output) {
    const Footprint footprint = footprints(output);
    footprint.for_each(0, [&](const Dims& source, const Expected& weight) {
      (*readers)[position_of(source, pixels)].push_back(
          {output, weight / rounded(footprint.samples)});
    });
  });
  return [=](const Dims& index) {
    Sum sum;
    for (const auto& [output, weight] : (*readers)[position_of(index, pixels)]) {
      sum.add(weight * Expected{dy(with(output, 1, index[1]))});
    }
    return sum.total();
  };
}

// Grid sampling -----------------------------------------------------------------------------------

/// The pixels that a coordinate's unit spans.
double half_span(const GridSample& options, std::int64_t size) {
  return static_cast<double>(options.align_corners ? size - 1 : size) / 2;
}

template <class Real>
double position_on_grid(const GridSample& options, Real coordinate, std::int64_t size) {
  const Real shift = options.align_corners ? 0 : 0.5;
  return (coordinate + 1) * static_cast<Real>(half_span(options, size)) - shift;
}

/// The taps of a position. With `slopes` their weights are derivatives with respect to it.
Taps grid_taps(const GridSample& options, double position, std::int64_t size, bool slopes) {
  const bool reflects = options.padding == GridPadding::reflection;
  const auto period = std::max<std::int64_t>(2, options.align_corners ? 2 * size - 2 : 2 * size);
  position = reflects ? std::fmod(position, period) : std::clamp(position, -3.0, size + 2.0);
  if (options.mode == ResampleMode::nearest && slopes) return {};
  if (std::isnan(position)) return {undefined_tap};
  Taps taps;
  const auto add = [&](double place, const Expected& weight) {
    auto pixel = static_cast<std::int64_t>(place);
    if (reflects) pixel = (pixel % period + period) % period;
    if (reflects && pixel >= size) pixel = period - pixel - (options.align_corners ? 0 : 1);
    const std::int64_t inside = std::clamp<std::int64_t>(pixel, 0, size - 1);
    if (options.padding == GridPadding::zeros && inside != pixel) return;
    if (weight.value != 0) taps.push_back({inside, weight});
  };
  const double left = std::floor(position);
  if (options.mode == ResampleMode::nearest) {
    add(std::nearbyint(position), {1});
  } else if (options.mode == ResampleMode::linear) {
    add(left, slopes ? Expected{-1} : rounded(left + 1 - position));
    add(left + 1, slopes ? Expected{1} : rounded(position - left));
  } else {
    constexpr double coefficient = -0.75;
    for (const double place : {left - 1, left, left + 1, left + 2}) {
      // The terms of a slope cancel, so its error does not shrink with it.
      add(place, slopes ? Expected{cubic_slope(position - place, coefficient), approximation_error}
                        : rounded(cubic(position - place, coefficient), 0, approximation_error));
    }
  }
  return taps;
}

/// With a `sloped` axis, they give the derivative with respect to the position along it.
Footprints footprints_of(const GridSample& options, const Inputs& inputs, int sloped = -1) {
  const Dims space = inputs.problem[Role::x].dims.from(2);
  const bool is_double = inputs.problem.anchor_type() == f64;
  return [=, grid = inputs(Role::grid)](const Dims& output) {
    Dims point = {output[0]};
    for (const std::int64_t place : output.from(2)) point.push_back(place);
    point.push_back(0);
    Footprint footprint = {output[0]};
    for (int axis = 0; axis < space.size(); ++axis) {
      const double coordinate = grid(with(point, point.size() - 1, space.size() - 1 - axis));
      const double position =
          is_double ? position_on_grid(options, coordinate, space[axis])
                    : position_on_grid(options, static_cast<float>(coordinate), space[axis]);
      footprint.axes.push_back(grid_taps(options, position, space[axis], axis == sloped));
    }
    return footprint;
  };
}

Element grid_gradient(const GridSample& options, const Inputs& inputs) {
  const Stored x = inputs(Role::x);
  const int axes = x.dims().size() - 2;
  std::vector<Footprints> slopes;
  slopes.reserve(axes);
  for (int axis = 0; axis < axes; ++axis) slopes.push_back(footprints_of(options, inputs, axis));
  return [=, dy = inputs(Role::dy)](const Dims& index) {
    const std::int64_t axis = axes - 1 - index.back();
    Dims output = {index[0], 0};
    for (int each = 1; each <= axes; ++each) output.push_back(index[each]);
    const Footprint footprint = slopes[axis](output);
    Sum sum;
    for (; output[1] < x.dims()[1]; ++output[1]) {
      Sum slope;
      footprint.for_each(output[1], [&](const Dims& source, const Expected& weight) {
        slope.add(weight * Expected{x(source)});
      });
      sum.add(slope.total() * Expected{dy(output)});
    }
    return sum.total() * Expected{half_span(options, x.dims()[axis + 2])};
  };
}

// RoI align ---------------------------------------------------------------------------------------

/// Adds the next axis of a bin, whose box goes from `low` to `high` along it.
template <class Real>
void add_bin_axis(Footprint& footprint, const RoiAlign& options, Real low, Real high,
                  std::int64_t bin, std::int64_t size) {
  const std::int64_t bins = options.size[std::ssize(footprint.axes)];
  Taps& taps = footprint.axes.emplace_back();
  const auto in_pixels = [&](Real coordinate) {
    const Real shift = options.aligned ? 0.5 : 0;
    return std::clamp<Real>(coordinate * static_cast<Real>(options.scale) - shift, -0x1p24, 0x1p24);
  };
  const Real extent = in_pixels(high) - in_pixels(low);
  if (std::isnan(extent)) return taps.push_back(undefined_tap);
  const Real length = (options.aligned ? extent : std::max<Real>(extent, 1)) / bins;
  const Real start = in_pixels(low) + bin * length;
  const Real samples = options.samples > 0 ? options.samples : std::ceil(length);
  footprint.samples *= std::max<Real>(samples, 1);
  double first = 0;
  double end = samples;
  if (options.samples == 0 && samples > 1) {  // Skips those that are far outside.
    constexpr double margin = 64;
    first = std::clamp<double>((-margin - start) * samples / length, 0, samples);
    end = std::clamp<double>((size + margin - start) * samples / length, 0, samples);
  }
  for (auto sample = static_cast<std::int64_t>(first); sample < end; ++sample) {
    const double position = start + (sample + Real{0.5}) * length / samples;
    if (position < -1 || position > size) continue;
    const double inside = std::clamp<double>(position, 0, size - 1);
    const auto left = static_cast<std::int64_t>(inside);
    taps.push_back({left, rounded(left + 1 - inside)});
    if (inside > left) taps.push_back({left + 1, rounded(inside - left)});
  }
  footprint.has_zeros |= taps.empty() || std::ssize(taps) < 2 * samples;
}

Footprints footprints_of(const RoiAlign& options, const Inputs& inputs, const Dims& images) {
  const Stored indices = inputs(Role::indices);
  for (std::int64_t box = 0; box < indices.dims()[0]; ++box) {
    if (const std::int64_t image = indices.number({box}).bits(); image < 0 || image >= images[0]) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("roi_align: index {} of box {} is outside a batch of {}", image, box,
                              images[0]));
    }
  }
  const bool is_double = inputs.problem.anchor_type() == f64;
  return [=, boxes = inputs(Role::boxes)](const Dims& output) {
    Footprint footprint = {indices.number({output[0]}).bits()};
    for (const int axis : {2, 3}) {
      const double low = boxes({output[0], 3 - axis});
      const double high = boxes({output[0], 5 - axis});
      if (is_double) {
        add_bin_axis<double>(footprint, options, low, high, output[axis], images[axis]);
      } else {
        add_bin_axis<float>(footprint, options, low, high, output[axis], images[axis]);
      }
    }
    return footprint;
  };
}

}  // namespace

Element define(const GridSample& options, const Inputs& inputs, Role /*output*/) {
  return blended(footprints_of(options, inputs), inputs(Role::x));
}

Element define(const GridSampleGradient& gradient, const Inputs& inputs, Role output) {
  if (output == Role::dgrid) return grid_gradient(gradient.forward, inputs);
  return scattered(footprints_of(gradient.forward, inputs), inputs(Role::dy),
                   inputs.problem[Role::x].dims);
}

Element define(const RoiAlign& options, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  const Footprints footprints = footprints_of(options, inputs, x.dims());
  if (options.mode == PoolMode::average) return blended(footprints, x);
  return [=](const Dims& index) {
    const Footprint footprint = footprints(index);
    double largest = footprint.has_zeros ? 0 : -infinity;
    footprint.for_each(index[1], [&](const Dims& source, const Expected& weight) {
      largest = greater(largest, weight.value * x(source));
    });
    return rounded(largest, 0, 2 * arithmetic_error);
  };
}

Element define(const RoiAlignGradient& gradient, const Inputs& inputs, Role /*output*/) {
  return scattered(footprints_of(gradient.forward, inputs, gradient.input_dims), inputs(Role::dy),
                   gradient.input_dims);
}

}  // namespace keirin::engines::definitions
