// Pooling, resampling and their gradients. Each output gathers the inputs that are linked to it, so
// gradients need no atomics.
//
// A run is eight channels of one pixel in every layout, and they share the work of finding links.
// With channels last a run is one wide access; with channels first, a warp's threads are
// neighbouring pixels, and each of their eight accesses is coalesced.
#pragma once

#include "engines/cuda/kernels/device/chain.hpp"
#include "engines/cuda/kernels/device/links.hpp"

namespace keirin::cuda_plugin::kernels {

/// Depth, height and width. The axes that an image lacks come first, with one element.
inline constexpr int spatial_axes = 3;

/// A view that finds a position's batch and channel, and leaves the pixel to the kernel.
struct Image {
  View view = {};
  std::array<std::int64_t, spatial_axes> strides = {};

  KEIRIN_DEVICE std::int64_t pixel(const Link& d, const Link& h, const Link& w) const {
    return d.source * strides[0] + h.source * strides[1] + w.source * strides[2];
  }
};

template <class Axis>
struct ImageFilter {
  /// The inputs of one line that are loaded together: as many as the usual windows have.
  static constexpr int batch = 3;
  static constexpr bool is_pool = std::is_same_v<Axis, PoolAxis>;
  static constexpr bool is_pool_gradient = std::is_same_v<Axis, PoolGradientAxis>;

  Runs runs;
  std::array<Coordinate, spatial_axes> coordinates;
  std::array<Axis, spatial_axes> axes;
  Image input;
  Output output;
  // For max pooling, which may write indices, and its gradient, which reads them.
  bool by_maximum = false;
  Image indices = {};
  float lowest = 0;  ///< The result of a window with no input, and `no_tap` is its index.
  float no_tap = 0;

  KEIRIN_DEVICE void operator()(const Block& block) const {
    block.each([&](int thread) {
      const std::int64_t number = block.index * block_threads + thread;
      if (number >= runs.count) return;
      const Run run = runs[number];
      output.finish(run, is_pool && by_maximum ? maximum(run) : sum(run));
    });
  }

  void for_each_view(const auto& visit) {
    visit(input.view);
    visit(indices.view);
    output.for_each_view(visit);
  }

 private:
  /// Calls `visit(values, weight, tap, pixel of indices)` for each linked input, in row-major
  /// order. Gives the divisor of their sum.
  template <class Visit>
  KEIRIN_DEVICE float for_each_linked(Run run, const Visit& visit) const {
    std::array<int, spatial_axes> own;
    std::array<Range, spatial_axes> ranges;
    KEIRIN_UNROLL
    for (int axis = 0; axis < spatial_axes; ++axis) {
      own[axis] = static_cast<int>(coordinates[axis](run.position));
      ranges[axis] = axes[axis].range(own[axis]);
    }
    const std::int64_t plane = input.view.offset(run.position);
    const auto visit_line = [&](const Link& d, const Link& h, int first) {
      std::array<Link, batch> links = {};
      std::array<Bits, batch> fetched = {};
      KEIRIN_UNROLL
      for (int turn = 0; turn < batch; ++turn) {
        if (first + turn < ranges[2].end) links[turn] = axes[2].link(own[2], first + turn);
        if (links[turn].weight == 0) continue;
        fetched[turn] = fetch(input.view, plane + input.pixel(d, h, links[turn]), run.count);
      }
      KEIRIN_UNROLL
      for (int turn = 0; turn < batch; ++turn) {
        const Link& w = links[turn];
        if (w.weight == 0) continue;
        visit(widen(input.view, fetched[turn]), d.weight * h.weight * w.weight,
              static_cast<float>(d.tap + h.tap + w.tap), indices.pixel(d, h, w));
      }
    };
    KEIRIN_ROLL
    for (int depth = ranges[0].begin; depth < ranges[0].end; ++depth) {
      const Link d = axes[0].link(own[0], depth);
      KEIRIN_ROLL
      for (int height = ranges[1].begin; height < ranges[1].end && d.weight != 0; ++height) {
        const Link h = axes[1].link(own[1], height);
        KEIRIN_ROLL
        for (int first = ranges[2].begin; first < ranges[2].end && h.weight != 0; first += batch) {
          visit_line(d, h, first);
        }
      }
    }
    return static_cast<float>(ranges[0].divisor) * ranges[1].divisor * ranges[2].divisor;
  }

  KEIRIN_DEVICE Vector sum(Run run) const {
    Vector sums = {};
    const bool chooses = is_pool_gradient && by_maximum;
    const std::int64_t plane = chooses ? indices.view.offset(run.position) : 0;
    const auto add = [&](const Vector& values, float weight, float tap, std::int64_t pixel) {
      if (chooses) {
        const Vector chosen = widen(indices.view, fetch(indices.view, plane + pixel, run.count));
        sums = vector_of(
            [&](int lane) { return chosen[lane] == tap ? sums[lane] + values[lane] : sums[lane]; });
      } else if (is_pool_gradient) {
        sums = vector_of([&](int lane) { return sums[lane] + values[lane] / weight; });
      } else {
        sums = vector_of([&](int lane) { return sums[lane] + weight * values[lane]; });
      }
    };
    const float divisor = for_each_linked(run, add);
    return is_pool ? vector_of([&](int lane) { return sums[lane] / divisor; }) : sums;
  }

  KEIRIN_DEVICE Vector maximum(Run run) const {
    Vector maxima = splat(lowest);
    Vector chosen = splat(no_tap);
    bool is_first = true;
    for_each_linked(run, [&](const Vector& values, float /*weight*/, float tap, std::int64_t) {
      KEIRIN_UNROLL
      for (int lane = 0; lane < lanes; ++lane) {
        const bool wins = is_first || !(values[lane] <= maxima[lane] || std::isnan(maxima[lane]));
        maxima[lane] = wins ? values[lane] : maxima[lane];
        chosen[lane] = wins ? tap : chosen[lane];
      }
      is_first = false;
    });
    if (indices.view.present()) store(indices.view, run, chosen);
    return maxima;
  }
};

}  // namespace keirin::cuda_plugin::kernels
