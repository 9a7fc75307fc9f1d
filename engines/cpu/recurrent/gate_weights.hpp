// The weights of some of a layer's gates, packed for the tile, and products with them.
//
// The columns come a vector of units at a time, with each gate's vector in turn. So one product
// gives all the sums that some units need. With vectors of 4, an LSTM's columns are:
//
//   i0 i1 i2 i3  f0 f1 f2 f3  g0 g1 g2 g3  o0 o1 o2 o3  i4 i5 i6 i7  f4 ...
#pragma once

#include "engines/cpu/gemm/tile.hpp"
#include "engines/cpu/recurrent/layer.hpp"

namespace keirin::engines {

class GateWeights {
 public:
  /// The gradient's products sum over the gates' units, and have one column for each unit.
  enum class Way : std::uint8_t { to_gates, from_gates };

  /// Reserves its room in the packing. Weights of bf16 and f16 stay that narrow.
  GateWeights(const Request& request, const RecurrentLayer& layer, Role role, Range gates, Way way,
              Scratch& packing);

  void pack(const Context& context) const;
  /// The sums of some units, which start at a slab, to the end of their last vector. Their bits do
  /// not depend on which other rows and units the call has.
  void multiply(const Context& context, std::int64_t direction, ConstBlock left, std::int64_t rows,
                Range units, Block sums) const;

  std::int64_t bytes_per_unit() const { return groups_ * panel_bytes_ / kernels_->panel_columns; }

 private:
  std::int64_t columns_of(std::int64_t units) const {
    return round_up(units, kernels_->lanes) * groups_;
  }
  std::byte* panel(const Context& context, std::int64_t direction, std::int64_t index) const {
    return static_cast<std::byte*>(context.packed) + offset_ +
           (direction * panels_ + index) * panel_bytes_;
  }
  void pack_panel(const Context& context, std::int64_t direction, std::int64_t index) const;

  RecurrentLayer layer_;
  const TileKernels* kernels_;
  SlotGrid weights_;
  Way way_;
  std::int64_t first_gate_;
  std::int64_t groups_;  ///< How many columns each unit has.
  std::int64_t depth_;
  std::int64_t panels_;  ///< In each direction.
  std::int64_t panel_bytes_;
  std::int64_t offset_;
  std::int64_t most_steps_;
  std::int64_t strip_columns_;
};

}  // namespace keirin::engines
