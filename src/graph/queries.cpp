#include "src/graph/queries.hpp"

#include "src/graph/definition.hpp"

namespace keirin::detail {

bool is_view(const NodeKind& kind) {
  return std::holds_alternative<Reshape>(kind) || std::holds_alternative<Slice>(kind) ||
         std::holds_alternative<Transpose>(kind) || std::holds_alternative<Broadcast>(kind);
}

const Node* view_that_makes(const GraphData& graph, int tensor) {
  const int producer = graph.tensors[tensor].producer;
  return producer >= 0 && is_view(graph.nodes[producer].kind) ? &graph.nodes[producer] : nullptr;
}

int viewed_tensor(const GraphData& graph, int tensor) {
  while (const Node* view = view_that_makes(graph, tensor)) tensor = view->inputs[0].tensor;
  return tensor;
}

bool is_contraction(OpKind kind) { return definition_of(kind).is_contraction; }

bool is_foldable(const NodeKind& kind) {
  const auto* operation = std::get_if<Operation>(&kind);
  return operation == nullptr || definition_of(*operation).is_foldable;
}

const Window* window_of(const Problem& problem) {
  const auto window = [](const auto& attributes) -> const Window* {
    if constexpr (requires { attributes.window; }) return &attributes.window;
    if constexpr (requires { attributes.forward.window; }) return &attributes.forward.window;
    return nullptr;
  };
  return std::visit(window, problem.operation);
}

bool is_quantization(Role role) { return role >= Role::x_scale && role <= Role::w_zero_point; }

}  // namespace keirin::detail
