// The stencils of grid sampling: along each axis one, two or four pixels around a point. The last
// axis gives a stencil's columns, and the others together its rows.
#include <cmath>

#include "engines/cpu/sampling/sampler.hpp"

namespace keirin::engines {
namespace {

using namespace sampling;

constexpr int most_axes = 3;

constexpr int taps_of(ResampleMode mode) { return 1 << static_cast<int>(mode); }

/// The weights of the pixels around a position that lies `t` after one pixel and `s` before the
/// next.
template <ResampleMode mode>
std::array<float, taps_of(mode)> weights_at(float t, float s, bool slopes) {
  if constexpr (mode == ResampleMode::nearest) {
    return {slopes ? 0.F : 1.F};
  } else if constexpr (mode == ResampleMode::linear) {
    return {slopes ? -1 : s, slopes ? 1 : t};
  } else {
    constexpr float a = -0.75F;
    if (slopes) {
      return {a * s * (1 - 3 * t), t * (3 * (a + 2) * t - 2 * (a + 3)),
              s * (2 * (a + 3) - 3 * (a + 2) * s), a * t * (3 * s - 1)};
    }
    return {a * t * s * s, s * (1 + t - (a + 2) * t * t), t * (1 + s - (a + 2) * s * s),
            a * s * t * t};
  }
}

/// One spatial axis of the image.
struct Axis {
  Axis() = default;
  Axis(const GridSample& options, std::int64_t size, bool slopes)
      : size(size),
        period(std::max<std::int64_t>(2, 2 * (options.align_corners ? size - 1 : size))),
        half_span(static_cast<float>(options.align_corners ? size - 1 : size) / 2),
        shift(options.align_corners ? 0 : 0.5F),
        end(static_cast<float>(size)),
        padding(options.padding),
        slopes(slopes) {}

  /// A position with the same taps that an integer can hold, or NaN.
  float brought_near(float position) const {
    if (padding != GridPadding::reflection) return std::clamp(position, -3.F, end + 2);
    return static_cast<float>(std::fmod<double>(position, period));
  }

  /// The pixel that stands in for one outside, or -1 if there is none.
  std::int64_t padded(std::int64_t pixel) const {
    if (padding == GridPadding::zeros) return -1;
    if (padding == GridPadding::reflection) {
      pixel = (pixel % period + period) % period;
      if (pixel >= size) pixel = period - pixel - (shift == 0 ? 0 : 1);
    }
    return std::clamp<std::int64_t>(pixel, 0, size - 1);
  }

  /// Writes the taps of a coordinate, and returns their end.
  template <ResampleMode mode>
  [[gnu::always_inline]] Tap* locate(float coordinate, std::int64_t stride, Tap* taps) const {
    float position = (coordinate + 1) * half_span - shift;
    if (!(position > -1 && position < end)) [[unlikely]] {
      position = brought_near(position);
      if (std::isnan(position)) {
        if (mode != ResampleMode::nearest || !slopes) *taps++ = {0, position};
        return taps;
      }
    }
    auto pixel = static_cast<std::int64_t>(position);
    pixel -= position < static_cast<float>(pixel) ? 1 : 0;
    const auto left = static_cast<float>(pixel);
    const float t = position - left;
    // Halves go to even. Since `t` is as good as random, the usual case must not branch on it.
    if (mode == ResampleMode::nearest) pixel += t == 0.5F ? pixel & 1 : std::int64_t{t > 0.5F};
    if (mode == ResampleMode::cubic) --pixel;
    const float factor = slopes ? half_span : 1;
#pragma GCC unroll 4
    for (const float weight : weights_at<mode>(t, t == 0 ? 1 : left + 1 - position, slopes)) {
      const std::int64_t source = 0 <= pixel && pixel < size ? pixel : padded(pixel);
      if (source >= 0 && weight != 0) *taps++ = {source * stride, weight * factor};
      ++pixel;
    }
    return taps;
  }

  std::int64_t size = 0;
  std::int64_t period = 0;  ///< Of reflection.
  float half_span = 0;
  float shift = 0;
  float end = 0;
  GridPadding padding = {};
  bool slopes = false;  ///< The weights are derivatives with respect to the coordinate.
};

template <ResampleMode mode>
class Locator {
 public:
  /// With a `sloped` coordinate, the stencils give the derivative with respect to it.
  Locator(const Problem& problem, const GridSample& options, InstructionSet set, int sloped)
      : rank_(problem[Role::x].rank() - 2),
        outputs_(
            extent_of(problem[Role::grid].dims, points_by_coordinates(rank_ + 2).rows.from(1))),
        grid_(problem[Role::grid], points_by_coordinates(rank_ + 2), set) {
    for (int coordinate = 0; coordinate < rank_; ++coordinate) {
      const std::int64_t size = problem[Role::x].dims[rank_ + 1 - coordinate];
      axes_[coordinate] = Axis(options, size, coordinate == sloped);
    }
  }

  void operator()(const Arguments& arguments, const Dims& strides, const Tile& tile) const {
    static constexpr std::array<Tap, 1> only_row = {Tap{0, 1}};
    float buffer[most_tile_outputs * most_axes];
    const Rect rect = {tile.item * outputs_ + tile.outputs.begin, tile.outputs.size(), 0, rank_};
    const ConstBlock points = grid_.view(arguments.get(Role::grid), rect, buffer);
    // These copies are known not to change as taps are written.
    const std::array axes = axes_;
    const int rank = rank_;
    std::array<std::int64_t, most_axes> steps = {};
    std::reverse_copy(strides.begin(), strides.end(), steps.begin());
    Tap* next = tile.taps;
    for (std::int64_t output = 0; output < rect.rows; ++output) {
      const auto along = [&](int coordinate) __attribute__((always_inline)) {
        const float value = points.row(output)[coordinate];
        Tap* const end = axes[coordinate].template locate<mode>(value, steps[coordinate], next);
        return std::span<const Tap>(std::exchange(next, end), end);
      };
      const std::span columns = along(0);
      std::span<const Tap> rows = rank == 1 ? only_row : along(1);
      if (rank == most_axes) {
        const std::span planes = along(2);
        Tap* const first = next;
        for (const Tap& plane : planes) {
          for (const Tap& row : rows)
            *next++ = {plane.offset + row.offset, plane.weight * row.weight};
        }
        rows = {first, next};
      }
      tile.stencils[output] = {rows, columns};
    }
  }

 private:
  int rank_;
  std::int64_t outputs_;
  Grid grid_;
  std::array<Axis, most_axes> axes_;  ///< In the order of a point's coordinates.
};

Sampler describe(const Problem& problem, InstructionSet set) {
  const auto* gradient = std::get_if<GridSampleGradient>(&problem.operation);
  const GridSample& options = gradient ? gradient->forward : problem.as<GridSample>();
  const auto locator = [&](int sloped) -> Locate {
    using enum ResampleMode;
    if (options.mode == nearest) return Locator<nearest>(problem, options, set, sloped);
    if (options.mode == linear) return Locator<linear>(problem, options, set, sloped);
    return Locator<cubic>(problem, options, set, sloped);
  };
  const int axes = problem[Role::x].rank() - 2;
  const int taps = taps_of(options.mode);
  Sampler sampler = {.locate = locator(-1),
                     .most_taps = axes * taps + (axes == most_axes ? taps * taps : 0),
                     .usual_pixels = Dims::filled(axes, taps).product()};
  for (int coordinate = 0; problem.has(Role::dgrid) && coordinate < axes; ++coordinate) {
    sampler.slopes.push_back(locator(coordinate));
  }
  return sampler;
}

}  // namespace

Engine cpu_grid_sample() {
  return sampling_engine("cpu.grid_sample", OpKind::grid_sample, describe);
}

Engine cpu_grid_sample_gradient() {
  return sampling_engine("cpu.grid_sample.gradient", OpKind::grid_sample_gradient, describe);
}

}  // namespace keirin::engines
