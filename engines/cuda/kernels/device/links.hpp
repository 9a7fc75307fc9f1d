// Which inputs an output of pooling, resampling or their gradients reads along one spatial axis.
// Each kind of axis gives a range of numbers for a coordinate, and a link for each number.
#pragma once

#include "engines/cuda/kernels/device/view.hpp"

namespace keirin::cuda_plugin::kernels {

struct Link {
  int source;
  float weight;  ///< 0 if the number stands for no link. A pool's gradient divides by it.
  int tap = 0;   ///< This axis's share of a max pooling's index.
};

struct Range {
  int begin;
  int end;
  int divisor = 1;  ///< Of the sum over its links.
};

/// The numbers are the taps.
struct PoolAxis {
  int inputs = 1;
  int outputs = 1;
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int padding = 0;
  int tap_stride = 0;
  /// An average's divisor counts the taps that read these coordinates.
  Range counted = {0, 1};
  Divisor by_stride = Divisor(stride);
  Divisor by_dilation = Divisor(dilation);

  /// The taps that read a coordinate below `limit`.
  KEIRIN_DEVICE int taps_below(int output, int limit) const {
    const int reach = limit + padding - output * stride;
    return reach <= 0 ? 0 : std::min(by_dilation.quotient(reach - 1) + 1, +taps);
  }
  KEIRIN_DEVICE int divisor(int output) const {
    return std::max(taps_below(output, counted.end) - taps_below(output, counted.begin), 1);
  }

  KEIRIN_DEVICE Range range(int output) const {
    return {taps_below(output, 0), taps_below(output, inputs), divisor(output)};
  }
  KEIRIN_DEVICE Link link(int output, int tap) const {
    return {output * stride - padding + tap * dilation, 1, tap * tap_stride};
  }
};

/// The numbers are the outputs whose windows span an input.
struct PoolGradientAxis {
  PoolAxis forward = {};

  KEIRIN_DEVICE Range range(int input) const {
    const auto starting_up_to = [&](int start) {
      return start < 0 ? 0 : std::min(forward.by_stride.quotient(start) + 1, +forward.outputs);
    };
    const int last = input + forward.padding;
    return {starting_up_to(last - (forward.taps - 1) * forward.dilation - 1), starting_up_to(last)};
  }
  KEIRIN_DEVICE Link link(int input, int output) const {
    const int distance = input + forward.padding - output * forward.stride;
    const int tap = forward.by_dilation.quotient(distance);
    const bool is_read = tap * forward.dilation == distance;
    return {output, is_read ? static_cast<float>(forward.divisor(output)) : 0,
            tap * forward.tap_stride};
  }
};

/// The numbers are the inputs.
struct ResampleAxis {
  int inputs = 1;
  int outputs = 1;
  bool linear = false;

  /// Positions are whole numbers of this part of an input.
  KEIRIN_DEVICE std::int64_t unit() const { return 2 * std::int64_t{outputs}; }
  KEIRIN_DEVICE std::int64_t position(int output) const {
    const std::int64_t centre = (2 * std::int64_t{output} + 1) * inputs - outputs;
    return std::min(std::max<std::int64_t>(centre, 0), (inputs - 1) * unit());
  }

  KEIRIN_DEVICE Range range(int output) const {
    const std::int64_t at = position(output) + (linear ? 0 : outputs);
    const auto first = static_cast<int>(at / unit());
    return {first, first + (linear && at != first * unit() ? 2 : 1)};
  }
  KEIRIN_DEVICE Link link(int output, int input) const {
    if (!linear) return {input, 1};
    const std::int64_t distance = position(output) - input * unit();
    const std::int64_t share = unit() - (distance < 0 ? -distance : distance);
    return {input, static_cast<float>(share) / static_cast<float>(unit())};
  }
};

/// The numbers are the outputs near an input.
struct ResampleGradientAxis {
  ResampleAxis forward = {};

  KEIRIN_DEVICE Range range(int input) const {
    // These bounds are rounded, so the range is a little wider than it need be.
    constexpr float slack = 0x1p-20F;
    const float ratio = static_cast<float>(forward.outputs) / forward.inputs;
    const float low = (input - 0.5F) * ratio * (1 - slack) - 1;
    const float high = (input + 1.5F) * ratio * (1 + slack) + 1;
    return {static_cast<int>(std::fmax(low, 0.0F)),
            std::min(static_cast<int>(std::fmin(high, 0x1p30F)), +forward.outputs)};
  }
  KEIRIN_DEVICE Link link(int input, int output) const {
    const Range read = forward.range(output);
    const bool is_read = read.begin <= input && input < read.end;
    return {output, is_read ? forward.link(output, input).weight : 0};
  }
};

}  // namespace keirin::cuda_plugin::kernels
