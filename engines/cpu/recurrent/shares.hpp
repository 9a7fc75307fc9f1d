// How threads share the steps of a recurrent layer.
//
// Directions and sequences do not depend on each other, so a thread that has its own runs through
// many steps without waiting. But it reads all of a direction's weights in every step. If the
// threads divide the units instead, each reads only its own part of the weights, which may then
// stay in its L2, but they must meet after every phase of a step. An estimate of both costs
// decides. Threads that are left without a share can multiply the next chunk's inputs meanwhile.
// Any choice gives the same bits.
#pragma once

#include "engines/cpu/recurrent/layer.hpp"

namespace keirin::engines {

/// What one thread does of each step.
struct Share {
  std::int64_t direction = 0;
  Range rows = {};  ///< Of the batch.
  Range units = {};
};

class Shares {
 public:
  /// What a step costs, beyond the layer's sizes.
  struct Machine {
    std::int64_t lanes;
    std::int64_t l2_bytes;
    std::int64_t bytes_per_unit;  ///< Of the recurrence's weights.
  };

  Shares(const RecurrentLayer& layer, const Machine& machine, int threads);

  /// The directions go one after the other, in two rounds, if that keeps more weights in cache.
  std::int64_t rounds() const { return layer_->directions / directions_; }
  /// In each round.
  std::int64_t count() const { return directions_ * row_parts_ * unit_parts_; }
  /// How many further threads work on the next chunk's inputs while the shares take their steps.
  std::int64_t forerunners() const { return forerunners_; }
  Share at(std::int64_t round, std::int64_t index) const {
    const std::int64_t lane = index / unit_parts_;
    return {round * directions_ + lane / row_parts_,
            part_of(layer_->batch, row_parts_, lane % row_parts_),
            part_of(layer_->units, unit_parts_, index % unit_parts_, slab_units)};
  }

  /// Calls `body(share, step, phase, worker)` for every share of a round, in the order of the steps
  /// and their phases. Beside that it calls `ahead(index, worker)` for each forerunner.
  void run(const Context& context, std::int64_t round, Range steps, const auto& body,
           const auto& ahead) const {
    const auto for_each_phase = [&](const auto& visit) {
      for (std::int64_t step = steps.begin; step < steps.end; ++step) {
        for (std::int64_t phase = 0; phase < layer_->phases(); ++phase) visit(step, phase);
      }
    };
    if (unit_parts_ == 1) {
      return context.parallel_for(count() + forerunners_, [&](std::int64_t task, int worker) {
        if (task >= count()) return ahead(task - count(), worker);
        const Share share = at(round, task);
        for_each_phase([&](auto step, auto phase) { body(share, step, phase, worker); });
      });
    }
    for_each_phase([&](auto step, auto phase) {
      context.parallel_for(count(), [*this, &body, round, step, phase](auto task, int worker) {
        body(at(round, task), step, phase, worker);
      });
    });
  }

 private:
  double cycles(const Machine& machine, int threads) const;

  const RecurrentLayer* layer_;
  std::int64_t directions_ = 1;  ///< In each round.
  std::int64_t row_parts_ = 1;
  std::int64_t unit_parts_ = 1;
  std::int64_t forerunners_ = 0;
};

/// Calls `visit(rows, units)` for each block of a share, a slab wide.
void for_each_block(const Share& share, std::int64_t step, const auto& visit) {
  // Few rows wait for their weights. Every other step then reads them from the last to the first,
  // and so starts with those that are still in the cache.
  const bool backwards = step % 2 == 1 && share.rows.size() <= 4;
  const std::int64_t slabs = ceil_div(share.units.size(), slab_units);
  for_each_piece(share.rows, most_block_rows, 1, [&](Range rows) {
    for (std::int64_t done = 0; done < slabs; ++done) {
      const std::int64_t unit =
          share.units.begin + (backwards ? slabs - 1 - done : done) * slab_units;
      visit(rows, Range{unit, std::min(unit + slab_units, share.units.end)});
    }
  });
}

}  // namespace keirin::engines
