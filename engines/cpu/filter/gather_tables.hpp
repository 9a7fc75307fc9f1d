// The permutations by which a RowGather picks its taps.
#pragma once

#include "engines/cpu/filter/filtering.hpp"

namespace keirin::engines::filter {

/// For one row, in which every channel of every pixel is an element.
struct GatherTables {
  struct Stretch {
    Range inputs;
    Range taps;  ///< Each is a vector of `indices` and one of `weights`.
  };
  struct OutputVector {
    Range outputs;
    Range stretches;
    bool is_simple;  ///< It has one stretch, in which every output has a tap.
  };

  /// How many planes a sweep of so many channels has.
  std::int64_t planes_of(std::int64_t all) const { return channels == 1 ? all : 1; }

  std::int64_t channels = 0;  ///< In a pixel.
  std::vector<OutputVector> vectors;
  std::vector<Stretch> stretches;
  std::vector<std::int32_t> indices;  ///< Within the stretch, or -1 for no tap.
  std::vector<float> weights;
  // These have an entry for each output, and some padding for the last vector.
  std::vector<float> starts;
  std::vector<float> divisors;
};

/// No vector of outputs crosses from one of the `pieces` of the width to the next.
GatherTables gather_tables(const FilterWork& work, std::span<const Range> pieces,
                           std::int64_t channels, int lanes);

}  // namespace keirin::engines::filter
