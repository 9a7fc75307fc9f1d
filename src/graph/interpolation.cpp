// Whether an output lies exactly on an input, or half way between two, decides what `nearest` reads
// and how far a NaN spreads. So positions are fractions of integers, and no rounding has a say.
// Axes and the terms of a scale are below 2^31, and no product here has more than four of them.
#include "src/graph/interpolation.hpp"

#include <cmath>
#include <numeric>

namespace keirin::detail {
namespace {

using Wide = __int128;

constexpr std::int64_t term_limit = std::int64_t{1} << 31;
/// Of a scale, its reciprocal, and an end of the region.
constexpr double largest_factor = 0x1p30;

Wide magnitude(Wide value) { return value < 0 ? -value : value; }
Wide floor_quotient(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }
Wide common_factor(Wide a, Wide b) { return b == 0 ? magnitude(a) : common_factor(b, a % b); }

struct Fraction {
  Wide numerator;
  Wide denominator;
};

/// The first convergent of the value's continued fraction that rounds to it. A file holds scales as
/// f32, so rounding in that type will do for a simple fraction: 0.6F stands for 3/5.
Fraction fraction_of(double value) {
  constexpr int fraction_bits = 90;
  constexpr int simple_denominator = 1024;
  Fraction rest = {static_cast<Wide>(std::ldexp(value, fraction_bits)), Wide{1} << fraction_bits};
  Fraction before = {0, 1};
  Fraction best = {1, 0};
  while (rest.denominator != 0) {
    const Wide whole = floor_quotient(rest.numerator, rest.denominator);
    const Fraction next = {whole * best.numerator + before.numerator,
                           whole * best.denominator + before.denominator};
    if (std::max(magnitude(next.numerator), next.denominator) >= term_limit) break;
    before = std::exchange(best, next);
    const double near = static_cast<double>(best.numerator) / static_cast<double>(best.denominator);
    if (near == value) break;
    if (best.denominator <= simple_denominator && static_cast<float>(near) == value) break;
    rest = {rest.denominator, rest.numerator - whole * rest.denominator};
  }
  return best;
}

/// One axis of an `Interpolate`.
struct Placing {
  Wide step = 1;
  Wide offset = 0;
  Wide divisor = 1;
  Wide widening = divisor;
};

/// In lowest terms. If those are too large, as for a region with arbitrary ends, they keep 62 bits.
Placing reduced(const Placing& placing) {
  const auto [step, offset, divisor, widening] = placing;
  const Wide largest = std::max({magnitude(step), magnitude(offset), widening});
  Wide factor = common_factor(common_factor(step, offset), common_factor(divisor, widening));
  while (largest / factor >= Wide{1} << 62) factor *= 2;
  return {step / factor, offset / factor, std::max<Wide>(divisor / factor, 1),
          std::max<Wide>(widening / factor, 1)};
}

Placing across_region(Wide inputs, Wide outputs, Fraction start, Fraction end) {
  const Wide first = start.numerator * end.denominator * (inputs - 1);
  const Wide last = end.numerator * start.denominator * (inputs - 1);
  const Wide divisor = start.denominator * end.denominator;
  if (outputs == 1) return {0, first + last, 2 * divisor};
  return {last - first, first * (outputs - 1), divisor * (outputs - 1)};
}

Placing placed(Coordinates coordinates, Wide inputs, Wide outputs, Fraction scale) {
  const auto [p, q] = scale;
  switch (coordinates) {
    case Coordinates::half_pixel:
      return {2 * q, q - p, 2 * p};
    case Coordinates::half_pixel_symmetric:
      return {2 * q, q - p + inputs * p - outputs * q, 2 * p};
    case Coordinates::pytorch_half_pixel:
      return outputs == 1 ? Placing{} : Placing{2 * q, q - p, 2 * p};
    case Coordinates::half_pixel_edge:
      return {2 * q, q, 2 * p};
    case Coordinates::asymmetric:
      return {q, 0, p};
    case Coordinates::align_corners:
      return outputs == 1 ? Placing{} : Placing{inputs - 1, 0, outputs - 1};
  }
  return {};
}

/// Moves the outputs so that the input at or before each is the one that it rounds to.
Placing rounded(const Placing& placing, Rounding rounding) {
  const Wide step = 2 * placing.step;
  const Wide divisor = 2 * placing.divisor;
  Wide offset = 2 * placing.offset;
  if (rounding == Rounding::half_up) offset += placing.divisor;
  if (rounding == Rounding::half_down) offset += placing.divisor - 1;
  if (rounding == Rounding::ceil) offset += divisor - 1;
  // What the offset has beyond a multiple of this factor takes no output to another input.
  const Wide factor = common_factor(step, divisor);
  return {step / factor, floor_quotient(offset, factor), divisor / factor};
}

Placing widened(const Placing& placing, Fraction scale) {
  const auto [p, q] = scale;
  return {placing.step * p, placing.offset * p, placing.divisor * p, placing.divisor * q};
}

void keep_ratio(Size a, Size b) {
  const std::int64_t factor = std::max<std::int64_t>(std::gcd(a.hint(), b.hint()), 1);
  (a * (b.hint() / factor) - b * (a.hint() / factor)).fix();
}

/// Guards what the placing of one axis takes from its sizes.
void keep_placing(Size from, Size to, const InterpolateOptions& options, bool is_ratio) {
  const bool has_corners = options.coordinates == Coordinates::align_corners;
  const bool is_symmetric = options.coordinates == Coordinates::half_pixel_symmetric;
  if (!options.region.empty() || (is_symmetric && !is_ratio) || to == 1) fix({from, to});
  if (has_corners) keep_ratio(from - 1, to - 1);
  if (is_ratio && (!has_corners || options.antialias)) keep_ratio(from, to);
}

Placing placing_of(const Shape& inputs, const Shape& outputs, const InterpolateOptions& options,
                   int axis) {
  if (inputs[axis] == 0 || outputs[axis] == 0) return {};
  const Dims from = hints_of(inputs);
  const Dims to = hints_of(outputs);
  const double ratio = static_cast<double>(to[axis]) / static_cast<double>(from[axis]);
  const bool is_ratio = options.scales.empty() || options.scales[axis] == ratio;
  keep_placing(inputs[axis], outputs[axis], options, is_ratio);
  const Fraction scale =
      is_ratio ? Fraction{to[axis], from[axis]} : fraction_of(options.scales[axis]);
  const Placing placing =
      reduced(options.region.empty()
                  ? placed(options.coordinates, from[axis], to[axis], scale)
                  : across_region(from[axis], to[axis], fraction_of(options.region[axis]),
                                  fraction_of(options.region[from.size() + axis])));
  if (options.mode == ResampleMode::nearest) return reduced(rounded(placing, options.rounding));
  const bool widens = options.antialias && scale.numerator < scale.denominator;
  return widens ? reduced(widened(placing, scale)) : placing;
}

void check_options(const Builder& builder, int axes, const InterpolateOptions& options) {
  if (!options.scales.empty() && std::ssize(options.scales) != axes) {
    builder.fail("has {} scales for {} spatial axes", options.scales.size(), axes);
  }
  for (const double scale : options.scales) {
    if (!(1 / largest_factor <= scale && scale <= largest_factor)) {
      builder.fail("the scale {} is not between 2^-30 and 2^30", scale);
    }
  }
  if (options.region.empty()) return;
  if (options.coordinates != Coordinates::align_corners) {
    builder.fail("a region needs the coordinates align_corners");
  }
  if (std::ssize(options.region) != 2 * axes) {
    builder.fail("the region has {} numbers, but {} spatial axes need {}", options.region.size(),
                 axes, 2 * axes);
  }
  for (const double share : options.region) {
    if (!(std::abs(share) <= largest_factor)) {
      builder.fail("the region's end {} is not between -2^30 and 2^30", share);
    }
  }
}

}  // namespace

Interpolate interpolation(const Builder& builder, const Shape& from, const Shape& to,
                          const InterpolateOptions& options) {
  check_options(builder, from.size(), options);
  Interpolate interpolate = {.mode = options.mode,
                             .size = hints_of(to),
                             .cubic_coefficient = options.cubic_coefficient,
                             .exclude_outside = options.exclude_outside};
  for (int axis = 0; axis < from.size(); ++axis) {
    if (from[axis] >= term_limit || to[axis] >= term_limit) {
      builder.fail("from size {} to {}, an axis has 2^31 positions or more", to_string(from),
                   to_string(to));
    }
    const Placing placing = placing_of(from, to, options, axis);
    interpolate.step.push_back(static_cast<std::int64_t>(placing.step));
    interpolate.offset.push_back(static_cast<std::int64_t>(placing.offset));
    interpolate.divisor.push_back(static_cast<std::int64_t>(placing.divisor));
    interpolate.widening.push_back(static_cast<std::int64_t>(placing.widening));
  }
  return interpolate;
}

void check_fillable(const Builder& builder, const Shape& from, const Shape& to) {
  if (from.contains(0) && !to.contains(0)) {
    builder.fail("an image of size {} has nothing to fill size {} with", to_string(from),
                 to_string(to));
  }
}

}  // namespace keirin::detail
