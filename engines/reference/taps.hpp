// Which input each tap of each output reads. Windows are separable, so one axis at a time will do.
#pragma once

#include <keirin/operation.hpp>

namespace keirin::engines::definitions {

/// Images are treated as three-dimensional. The axes that one lacks come first, with one element.
inline constexpr int spatial_axes = 3;

/// The last `spatial_axes` of `values`, which has `given` of them.
inline std::array<std::int64_t, spatial_axes> in_space(const Dims& values, int given,
                                                       std::int64_t if_lacking) {
  std::array<std::int64_t, spatial_axes> padded = {if_lacking, if_lacking, if_lacking};
  std::copy(values.end() - given, values.end(), padded.end() - given);
  return padded;
}

struct WindowAxis {
  std::int64_t inputs;
  std::int64_t outputs;
  std::int64_t taps;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t padding;
  std::int64_t padding_end;

  std::int64_t input_at(std::int64_t output, std::int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }

  /// Calls `visit(output, tap, input)` for each tap that is inside the input, in ascending order.
  void for_each_tap(const auto& visit) const {
    for (std::int64_t output = 0; output < outputs; ++output) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const std::int64_t input = input_at(output, tap);
        if (0 <= input && input < inputs) visit(output, tap, input);
      }
    }
  }
};

/// `input` and `output` are the dimensions of the forward operation's images.
inline WindowAxis axis_of(const Window& window, const Dims& input, const Dims& output, int axis) {
  const auto entry = [&](const Dims& values, std::int64_t if_lacking) {
    return in_space(values, window.size.size(), if_lacking)[axis];
  };
  return {entry(input, 1),
          entry(output, 1),
          entry(window.size, 1),
          entry(window.stride, 1),
          entry(window.dilation, 1),
          entry(window.padding, 0),
          entry(window.padding_end, 0)};
}

/// For each spatial axis and each of the result's coordinates along it, a list of terms.
template <class Term>
struct SeparableTerms {
  int given_axes = 0;
  std::array<std::vector<std::vector<Term>>, spatial_axes> lists = {};

  /// Calls `visit(depth, height, width)` for each combination of terms at an index of the result.
  void for_each(const Dims& index, const auto& visit) const {
    const auto [d, h, w] = in_space(index, given_axes, 0);
    for (const Term& depth : lists[0][d]) {
      for (const Term& height : lists[1][h]) {
        for (const Term& width : lists[2][w]) visit(depth, height, width);
      }
    }
  }
};

/// Overwrites the last `given` entries of an index with a place in space.
inline void place(Dims& index, int given, const std::array<std::int64_t, spatial_axes>& where) {
  for (int back = 1; back <= given; ++back) index[index.size() - back] = where[spatial_axes - back];
}

}  // namespace keirin::engines::definitions
