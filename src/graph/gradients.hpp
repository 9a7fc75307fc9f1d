// Reverse-mode differentiation: what the rule for one kind of node works with.
#pragma once

#include <functional>

#include "src/graph/builder.hpp"

namespace keirin::detail {

/// The gradients found so far, by the index of the tensor that each belongs to.
struct Tape {
  std::vector<bool> wanted;  ///< The tensors that depend on one whose gradient was asked for.
  std::vector<OptionalTensor> gradients;

  bool wants_an_input_of(const Node& node) const {
    return std::ranges::any_of(node.inputs, [this](Edge edge) { return wanted[edge.tensor]; });
  }

  void accumulate(int tensor, const Tensor& gradient) {
    gradients[tensor] = gradients[tensor] ? *gradients[tensor] + gradient : gradient;
  }
};

/// A constant with one value everywhere. It takes the memory of one element.
Tensor filled(Builder& builder, Type type, const Dims& dims, double value);

/// One node on the way back, with the gradient `dy` of its result `y`.
class Backward {
 public:
  Backward(Builder& builder, Tape& tape, const Node& node, Tensor dy)
      : builder(builder),
        node(node),
        y(builder.tensor(node.outputs[0].tensor)),
        dy(std::move(dy)),
        tape_(tape) {}

  Tensor input(int position) const { return builder.tensor(node.inputs[position].tensor); }
  /// The input or the output in this role, if the node has one.
  OptionalTensor find(Role role) const;
  Tensor operator[](Role role) const { return find(role).value(); }
  Tensor zero() const { return filled(builder, dy.type(), {}, 0); }

  /// Adds to an input's gradient, summed over what the input was broadcast along or grouped by.
  /// `gradient` is called only if the node has that input and its gradient is wanted.
  void give(int position, const std::function<Tensor()>& gradient);
  void give(Role role, const std::function<Tensor()>& gradient);
  /// An error, if that input's gradient is wanted.
  void refuse(Role role, std::string_view operation);

  Builder& builder;
  const Node& node;
  const Tensor y;
  const Tensor dy;

 private:
  Tape& tape_;
};

/// Gives each input of the node its gradient.
void differentiate(Backward& step);
void differentiate(const Operation& operation, Backward& step);

}  // namespace keirin::detail
