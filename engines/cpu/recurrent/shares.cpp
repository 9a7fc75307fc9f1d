#include "engines/cpu/recurrent/shares.hpp"

namespace keirin::engines {
namespace {

// In cycles, roughly as on Zen 5.
constexpr double near_line_cycles = 1.25;  // For a cache line of weights from L2.
constexpr double far_line_cycles = 1;      // What one from L3 takes beyond that.
constexpr double gate_vector_cycles = 15;  // For the activation of a vector of sums.
constexpr double meeting_cycles = 2000;    // For a parallel loop whose workers are spinning.
constexpr double starting_cycles = 8000;   // For the first one, and the state's way back.

/// Of L2, the share that weights can count on.
constexpr double cached_share = 0.75;

}  // namespace

Shares::Shares(const RecurrentLayer& layer, const Machine& machine, int threads) : layer_(&layer) {
  const std::int64_t slabs = ceil_div(layer.units, slab_units);
  double least = cycles(machine, threads);
  const auto consider = [&](const Shares& other) {
    const double cost = other.cycles(machine, threads);
    if (cost >= least) return;
    least = cost;
    *this = other;
  };
  Shares other = *this;
  for (other.directions_ = 1; other.directions_ <= layer.directions; ++other.directions_) {
    const std::int64_t each = threads / other.directions_;
    for (other.row_parts_ = 1; other.row_parts_ <= std::min(each, layer.batch);
         ++other.row_parts_) {
      const std::int64_t most = std::min(slabs, each / other.row_parts_);
      for (other.unit_parts_ = 1; other.unit_parts_ <= most; ++other.unit_parts_) consider(other);
      other.unit_parts_ = 1;
      other.forerunners_ = threads - other.count();
      consider(other);
      other.forerunners_ = 0;
    }
  }
}

double Shares::cycles(const Machine& machine, int threads) const {
  const RecurrentLayer& layer = *layer_;
  const auto rows = static_cast<double>(ceil_div(layer.batch, row_parts_));
  const auto units = static_cast<double>(std::min(
      layer.padded_units(), ceil_div(ceil_div(layer.units, slab_units), unit_parts_) * slab_units));
  const double vectors = rows * units * layer.gates / machine.lanes;
  const double bytes = units * machine.bytes_per_unit;
  const double uncached = std::max(bytes - cached_share * machine.l2_bytes, 0.0);
  const double step = std::max(vectors * layer.units / 2, bytes / cache_line * near_line_cycles) +
                      uncached / cache_line * far_line_cycles + vectors * gate_vector_cycles +
                      (unit_parts_ > 1 ? layer.phases() * meeting_cycles : 0);
  const double steps = rounds() * layer.steps * step;
  const double inputs = layer.directions * layer.input_cycles(layer.steps, machine.lanes);
  // The first chunk's inputs have nothing to run beside.
  const bool runs_ahead = forerunners_ > 0 && layer.steps > 0;
  const double later = runs_ahead ? 1 - 1.0 * layer.chunk_steps() / layer.steps : 0;
  return (1 - later) * inputs / threads +
         std::max(steps, later * inputs / std::max<std::int64_t>(forerunners_, 1)) +
         (count() > 1 ? starting_cycles : 0);
}

}  // namespace keirin::engines
