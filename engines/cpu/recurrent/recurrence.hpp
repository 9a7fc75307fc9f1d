// The forward pass of a recurrent layer, which its gradient runs too.
//
// The inputs' products do not depend on the state, so they are taken for a chunk of steps at once,
// as one product of many rows. Each step then multiplies the state by the recurrence's weights, a
// slab of units at a time, and computes those units' gates while their sums are in L1. The
// workspace holds two chunks' sums and two steps' states, however long the sequence is. Only the
// gradient keeps them all.
#pragma once

#include "engines/cpu/prepared.hpp"
#include "engines/cpu/recurrent/gate_weights.hpp"
#include "engines/cpu/recurrent/gates.hpp"
#include "engines/cpu/recurrent/shares.hpp"
#include "engines/cpu/simd/epilogue.hpp"

namespace keirin::engines {

/// The rows of the batch whose sequences have not ended, at some time.
class LiveRows {
 public:
  LiveRows(const std::int64_t* lengths, std::int64_t time) : lengths_(lengths), time_(time) {}

  /// From the first live one of these to the last.
  Range hull(Range rows) const {
    while (rows.size() > 0 && !is_live(rows.begin)) ++rows.begin;
    while (rows.size() > 0 && !is_live(rows.end - 1)) --rows.end;
    return rows;
  }
  /// Calls `visit(run, is_live)` for each run of rows that are all live or all not.
  void for_each_run(Range rows, const auto& visit) const {
    for (std::int64_t begin = rows.begin, end = begin; begin < rows.end; begin = end) {
      while (end < rows.end && is_live(end) == is_live(begin)) ++end;
      visit(Range{begin, end}, is_live(begin));
    }
  }

 private:
  bool is_live(std::int64_t row) const { return time_ < lengths_[row]; }

  const std::int64_t* lengths_;
  std::int64_t time_;
};

/// Rows of floats in the workspace.
struct Area {
  Area(Scratch& workspace, std::int64_t rows, std::int64_t columns);

  Block at(const Context& context, std::int64_t row, std::int64_t column = 0) const {
    return {reinterpret_cast<float*>(context.workspace + offset) + row * pitch + column, pitch};
  }

  std::int64_t pitch;
  std::int64_t offset;  ///< In bytes.
};

void fill_with_zeros(Block block, std::int64_t rows, std::int64_t columns);

class Recurrence {
 public:
  /// For either operation's problem. Reserves its room in the workspace and in the packing.
  Recurrence(const Request& request, Scratch& workspace, Scratch& packing);

  void pack(const Context& context) const;
  Shares shares_for(int threads) const { return {layer, machine_, threads}; }
  /// Throws, before it writes any output, if a length is outside the sequence.
  void run(const Context& context, const Shares& shares) const;

  LiveRows live_at(const Context& context, std::int64_t time) const {
    return {lengths(context), time};
  }
  /// Of `hidden` and `second`, the row of the first sequence's state after so many steps. If all
  /// are kept, they are in the order of time.
  std::int64_t state_row(std::int64_t direction, std::int64_t steps_done) const {
    const std::int64_t index = layer.reverses(direction) ? layer.steps - steps_done : steps_done;
    return (direction * kept_states() + (keeps_all ? index : index & 1)) * layer.batch;
  }
  /// Room for one block's products.
  Block products(const Context& context, int worker) const {
    return products_.at(context, worker * block_rows_);
  }
  GateBlock block_at(const Context& context, const Share& share, std::int64_t step, Range rows,
                     Range units, Block products) const;

  /// Between the workspace and one direction of a tensor [D, B, H]. An absent one loads as zeros,
  /// and is not stored.
  void load_state(const Context& context, const std::optional<SlotGrid>& tensor,
                  std::int64_t direction, Block to) const;
  void store_state(const Context& context, const std::optional<SlotGrid>& tensor,
                   std::int64_t direction, ConstBlock from) const;

  const RecurrentLayer layer;
  const bool keeps_all;
  const SlotGrid x;
  const Area hidden;
  const Area second;                         ///< See `GateBlock::second`.
  const std::array<GateKernels, 2> kernels;  ///< By phase.

 private:
  Recurrence(const Request& request, InstructionSet set, Scratch& workspace, Scratch& packing);

  std::int64_t kept_states() const { return keeps_all ? layer.steps + 1 : 2; }
  std::int64_t* lengths(const Context& context) const {
    return reinterpret_cast<std::int64_t*>(context.workspace + lengths_at_);
  }
  /// Returns the longest.
  std::int64_t load_lengths(const Context& context) const;
  void load_parameters(const Context& context, std::int64_t direction) const;
  /// A share's rows of sums are adjacent, in the order of time.
  Block sums_at(const Context& context, const Share& share, std::int64_t step, std::int64_t row,
                std::int64_t unit) const;
  /// One of several threads that divide some rows among them.
  struct Part {
    std::int64_t index;
    std::int64_t count;
    int worker;
  };
  void multiply_inputs(const Context& context, const Share& share, Range steps,
                       std::int64_t longest, Part part) const;
  /// Of a block of x.
  std::int64_t input_rows() const {
    return std::min(layer.chunk_steps() * layer.batch, most_block_rows);
  }
  void advance(const Context& context, const Share& share, std::int64_t step, std::int64_t phase,
               int worker) const;

  std::int64_t kept_steps_;
  std::int64_t block_rows_;
  GateWeights input_weights_;
  std::vector<GateWeights> recurrence_weights_;  ///< By phase.
  Shares::Machine machine_;
  Area sums_;
  Area parameters_;
  Area inputs_;    ///< Each worker's block of x.
  Area products_;  ///< Likewise.
  std::int64_t lengths_at_;
  std::optional<TensorSpec> lengths_;
  std::optional<SlotGrid> bias_;
  std::optional<SlotGrid> recurrence_bias_;
  std::optional<SlotGrid> peepholes_;
  std::optional<SlotGrid> initial_hidden_;
  std::optional<SlotGrid> initial_cell_;
  std::optional<Epilogue> y_;
};

/// A tensor [D, B, H] or [T, B, columns], with its first two axes as the rows.
std::optional<SlotGrid> rows_of(const Request& request, Role role);

/// Broadcast tensors can be so large that the bytes of a workspace for them could not be counted.
Need countable_workspace();
Packing packing_of(const Request& request, const Scratch& packing);

/// Adds the config and the kernel of a class with `pack`, `run` and Recurrence's constructor.
template <class Pass>
Engine with_pass(Engine engine) {
  engine.needs.push_back(countable_workspace());
  engine.configs = [](const Request& request) -> Result<std::vector<Config>> {
    Scratch workspace;
    Scratch packing;
    const Pass pass(request, workspace, packing);
    return std::vector<Config>{
        {.workspace = workspace.workspace(1), .packing = packing_of(request, packing)}};
  };
  engine.build = [](const Request& request, const Config& /*config*/) {
    Scratch workspace;
    Scratch packing;
    return kernel_of<Pass>(request, workspace, packing);
  };
  return engine;
}

}  // namespace keirin::engines
