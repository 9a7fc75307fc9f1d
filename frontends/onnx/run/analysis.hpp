// Decides where a program is cut into stages, for one choice of its inputs and outputs.
//
// Some operands must be known while tracing, such as the shape of a `Reshape`. A trace can work out
// what follows from constants, from sizes and from its small inputs. If such an operand depends on
// anything else that the current stage computes, the stage ends before the node that needs it:
//
//   lengths = Ceil(durations)      stage 0
//   total = ReduceSum(lengths)     stage 0, and an output of it
//   frames = Range(0, total, 1)    stage 1, which reads `total` from its input
//
// Nodes keep the file's order. Moving independent ones together would save stages, but each stage
// would then depend on many sizes, and seldom meet the same ones twice.
#pragma once

#include "frontends/onnx/program.hpp"

namespace keirin::detail::onnx {

struct ValueFacts {
  bool is_live = false;
  /// It is the same in every call. No stage passes it on: each that needs it traces it again.
  bool is_constant = false;
  /// It is surely small, like a shape.
  bool is_small = false;
  /// Its elements are the same at every input size, as a tensor's rank is.
  bool is_fixed = false;
  /// It is integers, or follows from sizes and constants. If a trace read other values from its
  /// inputs, each new one would need a new graph.
  bool is_discrete = false;
  /// A trace can work it out, if the stage starts after the node at this position.
  int barrier = -1;
};

struct NodeFacts {
  bool is_live = false;
  bool is_constant = false;
  /// It runs on arrays, between stages.
  bool is_executed = false;
  /// Its stage must start after the node at this position.
  int barrier = -1;
  /// Nodes with the same number are traced together. An executed one has a number of its own.
  int stage = -1;
};

struct Analysis {
  std::vector<ValueFacts> values;
  std::vector<NodeFacts> nodes;  ///< By position.

  const NodeFacts& operator[](const Node& node) const { return nodes[node.position]; }
  /// The outputs of one of the node's blocks, with `omitted` for those that nothing needs.
  std::vector<int> needed_outputs(const Node& node, const Block& block) const;
};

/// The inputs and outputs are positions in the signature.
Analysis analyse(const Program& program, std::span<const int> inputs, std::span<const int> outputs);

}  // namespace keirin::detail::onnx
