// What a recurrent layer does with the sums of its gates, and the gradient of that.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

// The rows of one direction's parameters, which have a value for each unit.
inline constexpr std::int64_t first_bias_row = 0;
inline constexpr std::int64_t first_recurrence_bias_row = 4;
inline constexpr std::int64_t first_peephole_row = 8;
inline constexpr std::int64_t parameter_rows = 11;

/// Some rows and units of one step. Every block can be read and written to the end of its last
/// vector. `sums` and `products` have the columns of `GateWeights`.
struct GateBlock {
  const Recurrent* options;
  bool has_peepholes;
  std::int64_t rows;
  std::int64_t units;
  ConstBlock parameters;
  /// The inputs' products. The forward pass turns them into the activations' arguments.
  Block sums;
  Block products;  ///< The recurrence's, of this phase.
  Block hidden;
  Block next_hidden;
  // The second state is an LSTM's cell. A GRU keeps there what its new gate sees of the state: the
  // reset state, or the product that is then reset, which the gradient replaces by its own.
  Block second;
  Block next_second;
};

/// The gradients of the same block, where `GateBlock::products` has one column for each unit.
struct GateGradients {
  ConstBlock dy;
  /// These come as the gradients of the states after the step, and leave as those of the states
  /// before it, but for what flows through the recurrence's weights.
  Block dhidden;
  Block dcell;
  Block dsums;  ///< Each gate's units in turn, with no room for whole vectors.
  std::int64_t gate_pitch;
  std::array<Block, 3> dpeepholes;  ///< Each row's totals so far.
};

/// The kernels of one phase of a step.
struct GateKernels {
  void (*forward)(const GateBlock& block);
  void (*backward)(const GateBlock& block, const GateGradients& gradients);
};

GateKernels gate_kernels(Cell cell, std::int64_t phase, InstructionSet set);

}  // namespace keirin::engines
