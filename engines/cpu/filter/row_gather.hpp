// The sweep along the width for pixels of less than a vector, such as those of an RGB image. Its
// vectors lie along the row instead, and gather their taps by a table.
#pragma once

#include "engines/cpu/filter/axis_sweep.hpp"

namespace keirin::engines::filter {

/// Each table has an entry for every channel of every output, and some padding for the last vector.
struct GatherTables {
  std::int64_t taps = 0;
  std::int64_t pitch = 0;             ///< From one tap's entries to the next's.
  std::vector<std::int32_t> offsets;  ///< In a row of the input, or -1 for no tap.
  std::vector<float> weights;
  std::vector<float> divisors;  ///< The same for all taps.
};

class RowGather {
 public:
  /// For `blend`, `average` and `max`.
  RowGather(const AxisFilter& filter, Fold fold, std::int64_t channels, InstructionSet set);

  /// The sweep's lines are floats without gaps.
  void run(const AxisSweep& sweep) const { kernel_(sweep, tables_); }

 private:
  GatherTables tables_;
  void (*kernel_)(const AxisSweep&, const GatherTables&);
};

}  // namespace keirin::engines::filter
