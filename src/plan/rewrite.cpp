#include "src/plan/rewrite.hpp"

#include "src/plan/views.hpp"

namespace keirin::detail {
namespace {

/// The dimensions of a scale after its tensor is reshaped, if each new axis is still made of
/// groups that share a value.
std::optional<Dims> reshaped_scale(const Dims& scale, const Dims& from, const Dims& to) {
  // With the tensor's axes cut into (group, element), the scale is a view with stride 0 within
  // groups. Going inwards, runs of positions alternate between changing the scale and keeping it.
  struct Run {
    std::int64_t length;
    bool changes;
  };
  std::vector<Run> runs;
  for (int axis = from.size() - 1; axis >= 0; --axis) {
    for (const Run run : {Run{from[axis] / scale[axis], false}, Run{scale[axis], true}}) {
      if (run.length == 1) continue;
      if (runs.empty() || runs.back().changes != run.changes) runs.push_back({1, run.changes});
      runs.back().length *= run.length;
    }
  }
  Dims result = Dims::filled(to.size(), 1);
  for (int axis = 0; axis < to.size(); ++axis) {
    std::int64_t left = to[axis];
    for (const bool changes : {true, false}) {
      if (left == 1 || runs.back().changes != changes) continue;
      const std::int64_t taken = std::min(left, runs.back().length);
      if (left % taken != 0 || runs.back().length % taken != 0) return std::nullopt;
      if (changes) result[axis] = taken;
      left /= taken;
      runs.back().length /= taken;
      if (runs.back().length == 1) runs.pop_back();
    }
    if (left != 1) return std::nullopt;
  }
  return result;
}

/// Copies a graph node by node, and lets each rule put other nodes in a node's place.
class Rewriter {
 public:
  explicit Rewriter(const GraphData& graph) : graph_(graph) { result_.tensors = graph.tensors; }

  GraphData run() && {
    for (const Node& node : graph_.nodes) {
      if (!read_stored_operands(node) && !spell_out_dequantize(node)) add(node);
    }
    return std::move(result_);
  }

 private:
  /// Rule: a convolution or matmul reads quantised and narrow operands as they are stored.
  bool read_stored_operands(const Node& node) {
    const auto* operation = std::get_if<Operation>(&node.kind);
    if (operation == nullptr || !is_contraction(static_cast<OpKind>(operation->index()))) {
      return false;
    }
    Node rewritten = node;
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      for (const Edge& edge : stored_form(node.inputs[slot].tensor)) {
        if (edge.role == Role::x) {
          rewritten.inputs[slot].tensor = edge.tensor;
        } else {
          rewritten.inputs.push_back(
              {quantization_role(node.inputs[slot].role, edge.role), edge.tensor});
        }
      }
    }
    add(std::move(rewritten));
    return true;
  }

  /// Rule: any other Dequantize is arithmetic, or a Pointwise problem if it has groups.
  bool spell_out_dequantize(const Node& node) {
    if (!std::holds_alternative<Dequantize>(node.kind)) return false;
    const int result = node.outputs[0].tensor;
    const Dims dims = dims_of(result);
    if (std::ranges::any_of(node.inputs,
                            [&](Edge edge) { return has_groups(edge.tensor, dims); })) {
      add({Operation{Pointwise{}}, node.inputs, node.outputs});
      return true;
    }
    int value = node.inputs[0].tensor;
    for (const Role role : {Role::x_zero_point, Role::x_scale}) {
      const auto edge = std::ranges::find(node.inputs, role, &Edge::role);
      if (edge == node.inputs.end()) continue;
      const Formula formula{role == Role::x_scale ? Function::mul : Function::sub};
      value = add_value(formula, {{Role::x, value}, {Role::x, edge->tensor}},
                        graph_.tensors[result].type, dims);
    }
    add({Convert{}, {{Role::x, value}}, node.outputs});
    return true;
  }

  /// If a tensor is a view of a dequantised or exactly widened one: the same view of the stored
  /// values, and of their scale and zero point. Otherwise nothing.
  std::vector<Edge> stored_form(int tensor) {
    if (dims_of(tensor).product() == 0) return {};
    std::vector<const Node*> views;
    while (const Node* view = view_that_makes(graph_, tensor)) {
      views.push_back(view);
      tensor = view->inputs[0].tensor;
    }
    const int producer = graph_.tensors[tensor].producer;
    if (producer < 0 || !only_widens(graph_.nodes[producer])) return {};
    std::vector<Edge> edges = graph_.nodes[producer].inputs;
    for (; !views.empty(); views.pop_back()) {
      for (Edge& edge : edges) {
        const std::optional<int> viewed = repeat_view(*views.back(), edge.tensor);
        if (!viewed) return {};
        edge.tensor = *viewed;
      }
    }
    return edges;
  }

  bool only_widens(const Node& node) const {
    if (std::holds_alternative<Dequantize>(node.kind)) return true;
    if (!std::holds_alternative<Convert>(node.kind)) return false;
    const Type from = graph_.tensors[node.inputs[0].tensor].type;
    return graph_.tensors[node.outputs[0].tensor].type == f32 && !is_integer(from) && from != f64;
  }

  /// Applies a view to a tensor whose dimensions divide those of the view's input.
  std::optional<int> repeat_view(const Node& view, int tensor) {
    const Dims& from = graph_.tensors[view.inputs[0].tensor].dims;
    const Dims& to = graph_.tensors[view.outputs[0].tensor].dims;
    std::optional<Dims> dims = dims_of(tensor);
    if (*dims == from) {
      dims = to;
    } else if (const auto* transpose = std::get_if<Transpose>(&view.kind)) {
      dims = permuted(*dims, transpose->axes);
    } else if (std::holds_alternative<Reshape>(view.kind)) {
      dims = reshaped_scale(*dims, from, to);
    } else if (const auto* slice = std::get_if<Slice>(&view.kind)) {
      if ((*dims)[slice->axis] == 1) return tensor;
      if ((*dims)[slice->axis] != from[slice->axis]) return std::nullopt;
      (*dims)[slice->axis] = to[slice->axis];
    } else {
      return tensor;
    }
    if (!dims) return std::nullopt;
    return add_value(view.kind, {{Role::x, tensor}}, result_.tensors[tensor].type, *dims);
  }

  bool has_groups(int tensor, const Dims& dims) const {
    return !std::ranges::equal(dims_of(tensor), dims, [](std::int64_t own, std::int64_t whole) {
      return own == 1 || own == whole;
    });
  }

  Dims dims_of(int tensor) const { return result_.tensors[tensor].dims; }

  void add(Node node) {
    for (const Edge& edge : node.outputs) {
      result_.tensors[edge.tensor].producer = static_cast<int>(result_.nodes.size());
    }
    result_.nodes.push_back(std::move(node));
  }

  int add_value(const NodeKind& kind, std::vector<Edge> inputs, Type type, const Dims& dims) {
    const auto tensor = static_cast<int>(result_.tensors.size());
    result_.tensors.push_back({.type = type, .dims = dims});
    add({kind, std::move(inputs), {{Role::result, tensor}}});
    return tensor;
  }

  const GraphData& graph_;
  GraphData result_;
};

}  // namespace

std::optional<GraphData> rewrite(const GraphData& graph) {
  const auto concerns_a_rule = [](const Node& node) {
    return std::holds_alternative<Dequantize>(node.kind) ||
           std::holds_alternative<Convert>(node.kind);
  };
  if (std::ranges::none_of(graph.nodes, concerns_a_rule)) return std::nullopt;
  return Rewriter(graph).run();
}

bool is_view(const Node& node) {
  return std::holds_alternative<Reshape>(node.kind) || std::holds_alternative<Slice>(node.kind) ||
         std::holds_alternative<Transpose>(node.kind) ||
         std::holds_alternative<Broadcast>(node.kind);
}

const Node* view_that_makes(const GraphData& graph, int tensor) {
  const int producer = graph.tensors[tensor].producer;
  return producer >= 0 && is_view(graph.nodes[producer]) ? &graph.nodes[producer] : nullptr;
}

int viewed_tensor(const GraphData& graph, int tensor) {
  while (const Node* view = view_that_makes(graph, tensor)) tensor = view->inputs[0].tensor;
  return tensor;
}

bool is_contraction(OpKind kind) {
  return kind == OpKind::conv || kind == OpKind::conv_data_gradient || kind == OpKind::matmul;
}

Role quantization_role(Role tensor, Role of_x) {
  if (tensor == Role::x) return of_x;
  return of_x == Role::x_scale ? Role::w_scale : Role::w_zero_point;
}

}  // namespace keirin::detail
