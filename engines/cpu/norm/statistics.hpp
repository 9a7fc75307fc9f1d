// What a norm and its gradient share: the lines that have statistics, and the tensors that hold
// them. In group norm each channel is a line, and the totals of a group's lines are added up, so
// that channels-last tensors are read in whole vectors however narrow the groups.
#pragma once

#include "engines/cpu/norm/kernels.hpp"

namespace keirin::engines {

/// The tile of an operand, or `absent` throughout if there is no such operand.
template <int absent>
Spread spread_or(Tile& tile, const std::optional<SlotGrid>& operand, int buffer) {
  static constexpr std::array<float, max_lanes> copies = [] {
    std::array<float, max_lanes> values{};
    values.fill(absent);
    return values;
  }();
  return operand ? tile.spread(*operand, buffer) : Spread{copies.data(), 0, 0};
}

class StatisticsSweep : public Sweep {
 protected:
  StatisticsSweep(const Problem& problem, const Norm& norm, InstructionSet set);

  /// Sets each line's mean and inverse deviation from the problem's inputs.
  void load_statistics(const Arguments& arguments, const Band& band) const;
  /// Writes the outputs that the problem has, from each line's mean and from its variance in the
  /// place of its inverse deviation, and then turns the variance into that.
  void store_statistics(const Arguments& arguments, const Band& band) const;
  /// Turns each line's totals into their means over all that shares its statistics.
  void average_totals(const Band& band) const;

  Norm norm_;
  SlotGrid x_;
  std::optional<SlotGrid> scale_;
  Epilogue epilogue_;
  NormKernels kernels_;

 private:
  void invert_variances(const Band& band) const;

  std::int64_t group_;
  std::optional<SlotGrid> mean_;
  std::optional<SlotGrid> variance_;
};

}  // namespace keirin::engines
