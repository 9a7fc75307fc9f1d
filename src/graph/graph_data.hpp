// What a Graph holds, as the planner reads it.
#pragma once

#include <keirin/graph.hpp>
#include <unordered_map>
#include <unordered_set>

#include "src/core/symbols.hpp"

namespace keirin::detail {

// Nodes that never anchor a problem. Their inputs have role x unless noted, and their one output
// has role result.

/// To the output's type, as `convert` does.
struct Convert {};
/// x, [x_scale], [x_zero_point], all of one rank.
struct Dequantize {
  bool zero_point_fits = false;  ///< Easily in f32, as its type or its constant data show.
};
struct Reshape {};
struct Transpose {
  Dims axes;
};
struct Slice {
  int axis = 0;
  Size begin = 0;
  std::int64_t step = 1;
};
/// The input has the output's rank.
struct Broadcast {};

/// A Formula's inputs are its arguments in order. They have the output's rank, with each
/// dimension the output's or 1.
using NodeKind =
    std::variant<Operation, Formula, Convert, Dequantize, Reshape, Transpose, Slice, Broadcast>;

struct Edge {
  Role role = Role::x;
  int tensor = 0;
};

/// The tensors of an Operation have the shapes that <keirin/operation.hpp> gives for a Problem:
/// the graph's functions add the views that get them there, and the steps that add a bias. An
/// Operation is never Pointwise and has no quantisation roles, since the planner makes those.
struct Node {
  NodeKind kind;
  std::vector<Edge> inputs;
  std::vector<Edge> outputs;  ///< The result first, then every optional one, used or not.
};

/// An output is a tensor of its own, and `source` is the value that it holds. Nodes read that
/// value, never the output. A tensor of `sizes` is like an input that each plan brings along.
enum class TensorKind : std::uint8_t { input, constant, sizes, intermediate, output };

struct TensorData {
  TensorKind kind = TensorKind::intermediate;
  Uid uid = 0;
  std::string name = {};
  Type type = f32;
  Shape dims = {};
  Layout layout = any_layout;  ///< Always open for an intermediate, never for a constant.
  int alignment = 0;
  int producer = -1;  ///< The node that makes an intermediate.
  int source = -1;
  int alias = -1;  ///< The input whose buffer an output may share.
  std::optional<Constant> constant = {};
  std::vector<Size> sizes = {};
  bool from_channels_last = false;  ///< It is such an input, or an image computed from one.
};

/// At the hints of its sizes.
inline TensorSpec spec_of(const TensorData& data) {
  const Dims dims = hints_of(data.dims);
  return {data.type, dims, data.layout.strides_for(dims)};
}

struct GraphData {
  std::vector<TensorData> tensors;
  std::vector<Node> nodes;                     ///< Each after those that it reads from.
  std::unordered_map<Uid, int> tensor_by_uid;  ///< Of all but the intermediates.
  std::unordered_set<int> aliased_inputs = {};
  std::shared_ptr<Symbols> symbols = {};  ///< Only a stage's graph has them.

  static const GraphData& of(const Graph& graph) { return *graph.data_; }
  static const std::shared_ptr<GraphData>& shared(const Graph& graph) { return graph.data_; }
  static const std::shared_ptr<GraphData>& of(const Tensor& tensor) { return tensor.graph_; }
  static int index_of(const Tensor& tensor) { return tensor.index_; }
};

/// Append bytes that are equal exactly when the arguments are. A graph's leave out its UIDs, its
/// names and its constants' values.
void append_key(std::string& key, const GraphData& graph);
void append_key(std::string& key, const Problem& problem);
/// A node's are equal exactly when two nodes compute the same result.
void append_key(std::string& key, const Node& node, const TensorData& result);

/// What callers know the tensor at this position by.
inline std::string name_or_number(const std::string& name, int position) {
  return name.empty() ? "%" + std::to_string(position) : name;
}

}  // namespace keirin::detail
