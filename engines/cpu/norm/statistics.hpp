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

  // Both end by setting each line's inverse deviation from its variance.
  void load_statistics(const Arguments& arguments, const Band& band) const;
  void store_statistics(const Arguments& arguments, const Band& band) const;
  /// Gives each line the totals of its whole group, and returns how many elements they cover.
  double pool_totals(const Band& band) const;

  Norm norm_;
  SlotGrid x_;
  std::optional<SlotGrid> scale_;
  Epilogue epilogue_;
  const NormKernels& kernels_;

 private:
  std::int64_t group_;
  std::optional<SlotGrid> mean_;
  std::optional<SlotGrid> variance_;
};

}  // namespace keirin::engines
