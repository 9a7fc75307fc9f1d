// Reverse-mode differentiation: the walk from the seeds back to the tensors that were asked for.
#include "src/graph/gradients.hpp"

#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

/// Undoes broadcasting or grouping: each of `dims` divides the gradient's dimension.
Tensor sum_to(const Tensor& gradient, const Shape& dims) {
  if (gradient.shape() == dims) return gradient;
  const GroupedDims split = split_into_groups(gradient.shape(), dims);
  Reduce sum;
  for (int axis = 0; axis < split.whole.size(); ++axis) {
    if (split.groups[axis] != split.whole[axis]) sum.axes.push_back(axis);
  }
  return reshape(reduce(reshape(gradient, split.whole), sum), dims);
}

Tape start_tape(const Builder& builder, const std::vector<Tensor>& tensors) {
  const GraphData& graph = builder.graph();
  Tape tape{std::vector<bool>(graph.tensors.size()),
            std::vector<OptionalTensor>(graph.tensors.size())};
  for (const Tensor& tensor : tensors) {
    if (is_integer(tensor.type())) {
      builder.fail("{} is {}, and integers have no gradient", builder.describe(tensor),
                   name_of(tensor.type()));
    }
    tape.wanted[builder.index_of(tensor)] = true;
  }
  for (const Node& node : graph.nodes) {
    const auto* operation = std::get_if<Operation>(&node.kind);
    const bool gives_positions = operation != nullptr && definition_of(*operation).gives_positions;
    if (gives_positions || !tape.wants_an_input_of(node)) continue;
    for (const auto& [role, tensor] : node.outputs) {
      tape.wanted[tensor] = role == Role::result || !is_integer(graph.tensors[tensor].type);
    }
  }
  return tape;
}

void sow(Builder& builder, Tape& tape, const Graph::Seed& seed) {
  const int index = builder.index_of(seed.of);
  if (seed.gradient) builder.expect_dims("the seed's gradient", *seed.gradient, seed.of.shape());
  if (!tape.wanted[index]) return;
  const Type type = widest_float({seed.of.type()});
  tape.accumulate(index, seed.gradient ? builder.tensor(builder.index_of(*seed.gradient))
                                       : builder.add_scalar(type, 1, seed.of.shape()));
}

void step_back(Builder& builder, Tape& tape, const Node& node) {
  if (!tape.wants_an_input_of(node)) return;
  OptionalTensor dy = tape.gradients[node.outputs[0].tensor];
  for (const auto& [role, tensor] : std::span(node.outputs).subspan(1)) {
    if (!tape.gradients[tensor]) continue;
    if (!definition_of(std::get<Operation>(node.kind)).differentiable.contains(role)) {
      builder.fail("the {} {} is saved for a backward pass, and has no gradient itself",
                   name_of(role), builder.describe(builder.tensor(tensor)));
    }
    const Tensor y = builder.tensor(node.outputs[0].tensor);
    if (!dy) dy = builder.add_scalar(y.type(), 0, y.shape());
  }
  if (!dy) return;
  Backward step(builder, tape, node, *dy);
  differentiate(step);
}

}  // namespace

OptionalTensor Backward::find(Role role) const {
  const auto found = std::ranges::find(node.inputs, role, &Edge::role);
  return found != node.inputs.end() ? builder.tensor(found->tensor)
                                    : builder.output_beside(y, role);
}

OptionalTensor Backward::gradient_of(Role output) const {
  const auto found = std::ranges::find(node.outputs, output, &Edge::role);
  return found != node.outputs.end() ? tape_.gradients[found->tensor] : std::nullopt;
}

void Backward::give(int position, const std::function<Tensor()>& gradient) {
  const int tensor = node.inputs[position].tensor;
  if (tape_.wanted[tensor]) tape_.accumulate(tensor, sum_to(gradient(), input(position).shape()));
}

void Backward::give(Role role, const std::function<Tensor()>& gradient) {
  for (int position = 0; position < std::ssize(node.inputs); ++position) {
    if (node.inputs[position].role == role) give(position, gradient);
  }
}

void Backward::refuse(Role role, std::string_view operation) {
  give(role, [&]() -> Tensor {
    builder.fail("{} has no gradient for its {} {}", operation, name_of(role),
                 builder.describe((*this)[role]));
  });
}

}  // namespace detail

std::vector<Tensor> Graph::gradients(const std::vector<Seed>& seeds,
                                     const std::vector<Tensor>& tensors) {
  detail::Builder builder("gradients", data_);
  std::size_t nodes_left = data_->nodes.size();
  detail::Tape tape = detail::start_tape(builder, tensors);
  for (const Seed& seed : seeds) detail::sow(builder, tape, seed);
  while (nodes_left > 0) {
    const detail::Node node = data_->nodes[--nodes_left];  // A copy, since the list grows.
    detail::step_back(builder, tape, node);
  }

  std::vector<Tensor> results;
  for (const Tensor& tensor : tensors) {
    const OptionalTensor& gradient = tape.gradients[builder.index_of(tensor)];
    if (!gradient) builder.fail("no gradient flows from the seeds to {}", builder.describe(tensor));
    const Type type = detail::widest_float({tensor.type()});
    results.push_back(gradient->type() == type ? *gradient : convert(*gradient, type));
  }
  return results;
}

}  // namespace keirin
