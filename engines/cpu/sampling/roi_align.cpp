// The stencils of RoI align. A bin's samples lie on a lattice, so their weights are separable, and
// along each axis an average adds up those that fall on one pixel. A bin thus reads a pixel once,
// however many samples touch it.
#include <cmath>
#include <limits>

#include "engines/cpu/sampling/sampler.hpp"

namespace keirin::engines {
namespace {

using namespace sampling;

/// Corners are clamped to this many pixels either way.
constexpr float furthest = 0x1p24F;
/// More than roundings can move a sample, even in the largest box.
constexpr std::int64_t margin = 32;

/// The samples of a bin along one axis.
struct Samples {
  std::span<const Tap> taps;
  float count = 1;
  bool has_zeros = false;  ///< Whether a tap was left out, being outside or of weight 0.
};

class Axis {
 public:
  Axis(const RoiAlign& options, std::int64_t bins, std::int64_t size)
      : bins_(bins),
        size_(size),
        samples_(options.samples),
        scale_(static_cast<float>(options.scale)),
        aligned_(options.aligned),
        merges_(options.mode == PoolMode::average) {}

  std::int64_t bins() const { return bins_; }

  /// Samples whose number follows the bin's size are more than half a pixel apart.
  std::int64_t most_taps() const {
    const std::int64_t taps = 2 * (samples_ > 0 ? samples_ : 2 * (size_ + 2 * margin + 2));
    return merges_ ? std::clamp<std::int64_t>(size_, 1, taps) : taps;
  }

  /// Writes the taps of a bin at `next`, which it advances. Its box goes from `low` to `high`.
  Samples locate(float low, float high, std::int64_t bin, std::int64_t stride, Tap*& next) const {
    Tap* const taps = next;
    const float extent = in_pixels(high) - in_pixels(low);
    if (std::isnan(extent)) {
      *next++ = {0, extent};
      return {{taps, next}};
    }
    const float length = (aligned_ ? extent : std::max(extent, 1.F)) / static_cast<float>(bins_);
    const float start = in_pixels(low) + static_cast<float>(bin) * length;
    const float count = samples_ > 0 ? static_cast<float>(samples_) : std::ceil(length);
    const Range near = samples_near(start, length, count);
    for (std::int64_t index = near.begin; index < near.end; ++index) {
      const std::int64_t sample = length < 0 ? near.end - 1 - index : index;  // So pixels ascend.
      const float position = start + (static_cast<float>(sample) + 0.5F) * length / count;
      if (position < -1 || position > static_cast<float>(size_)) continue;
      const float inside = std::clamp(position, 0.F, static_cast<float>(size_ - 1));
      const auto left = static_cast<std::int64_t>(inside);
      const float beyond = inside - static_cast<float>(left);
      add({left * stride, 1 - beyond}, taps, next);
      if (beyond > 0) add({(left + 1) * stride, beyond}, taps, next);
    }
    const bool has_zeros = next == taps || static_cast<float>(next - taps) < 2 * count;
    return {{taps, next}, std::max(count, 1.F), has_zeros};
  }

 private:
  float in_pixels(float coordinate) const {
    return std::clamp(coordinate * scale_ - (aligned_ ? 0.5F : 0), -furthest, furthest);
  }

  /// Those that may lie in the image. A huge box has millions of others.
  Range samples_near(double start, double length, double count) const {
    if (samples_ > 0 || count <= 1) return {0, static_cast<std::int64_t>(std::max(count, 0.0))};
    const auto sample_at = [&](std::int64_t pixel) {
      return static_cast<std::int64_t>(std::clamp((pixel - start) * count / length, 0.0, count));
    };
    return {sample_at(-margin), sample_at(size_ + margin)};
  }

  /// A pixel that has a tap already is one of the last two.
  void add(const Tap& tap, Tap* first, Tap*& next) const {
    for (Tap* earlier = next - std::min<std::ptrdiff_t>(merges_ ? 2 : 0, next - first);
         earlier != next; ++earlier) {
      if (earlier->offset != tap.offset) continue;
      earlier->weight += tap.weight;
      return;
    }
    *next++ = tap;
  }

  std::int64_t bins_;
  std::int64_t size_;
  std::int64_t samples_;
  float scale_;
  bool aligned_;
  bool merges_;
};

struct Locator {
  Grid boxes;
  Axis height;
  Axis width;

  /// The bins of a tile that share a row or a column share its taps.
  void operator()(const Arguments& arguments, const Dims& strides, const Tile& tile) const {
    float buffer[4];
    const float* box = boxes.view(arguments.get(Role::boxes), {tile.item, 1, 0, 4}, buffer).data;
    Tap* next = tile.taps;
    Samples row;
    std::array<Samples, most_tile_outputs> columns;
    for (std::int64_t index = 0; index < tile.outputs.size(); ++index) {
      const std::int64_t output = tile.outputs.begin + index;
      const std::int64_t bin = output % width.bins();
      if (index == 0 || bin == 0) {
        row = height.locate(box[1], box[3], output / width.bins(), strides[0], next);
      }
      Samples& column = columns[index % width.bins()];
      if (index < width.bins()) column = width.locate(box[0], box[2], bin, strides[1], next);
      const bool has_zeros = row.has_zeros || column.has_zeros;
      tile.stencils[index] = {row.taps, column.taps, row.count * column.count,
                              has_zeros ? 0 : -std::numeric_limits<float>::infinity()};
    }
  }
};

Sampler describe(const Problem& problem, InstructionSet set) {
  const auto* gradient = std::get_if<RoiAlignGradient>(&problem.operation);
  const RoiAlign& options = gradient ? gradient->forward : problem.as<RoiAlign>();
  const Dims& images = gradient ? gradient->input_dims : problem[Role::x].dims;
  const Locator locator = {Grid(problem[Role::boxes], {.rows = {0}, .columns = {1}}, set),
                           Axis(options, options.size[0], images[2]),
                           Axis(options, options.size[1], images[3])};
  const std::int64_t usual_taps = options.samples == 1 ? 2 : 4;
  return {.locate = locator,
          .most_taps = locator.height.most_taps() + locator.width.most_taps(),
          .usual_pixels = usual_taps * usual_taps,
          .takes_max = options.mode == PoolMode::max};
}

}  // namespace

Engine cpu_roi_align() { return sampling_engine("cpu.roi_align", OpKind::roi_align, describe); }

Engine cpu_roi_align_gradient() {
  return sampling_engine("cpu.roi_align.gradient", OpKind::roi_align_gradient, describe);
}

}  // namespace keirin::engines
