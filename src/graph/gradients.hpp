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

/// Booleans: whether x is the minimum or maximum that it took part in. A NaN always is.
inline Tensor is_extreme(const Tensor& x, const Tensor& extreme) {
  return pointwise({Function::max},
                   {pointwise({Function::eq}, {x, extreme}), pointwise({Function::ne}, {x, x})});
}

/// One node on the way back, with the gradient `dy` of its result `y`. That is zeros if a gradient
/// has flowed only into another output.
class Backward {
 public:
  Backward(Builder& builder, Tape& tape, const Node& node, Tensor dy)
      : builder(builder),
        node(node),
        y(builder.tensor(node.outputs[0].tensor)),
        dy(std::move(dy)),
        tape_(tape) {}

  template <class Attributes>
  const Attributes& as() const {
    return std::get<Attributes>(std::get<Operation>(node.kind));
  }
  Tensor input(int position) const { return builder.tensor(node.inputs[position].tensor); }
  /// The input or the output in this role, if the node has one.
  OptionalTensor find(Role role) const;
  Tensor operator[](Role role) const { return find(role).value(); }
  /// The gradient of another output than the result, if one has flowed into it.
  OptionalTensor gradient_of(Role output) const;
  Tensor zero() const { return builder.add_scalar(dy.type(), 0); }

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

/// For an operation that gives the gradients of several inputs: it is added when first needed.
class Once {
 public:
  Once(const Builder& builder, std::function<Tensor()> add)
      : builder_(builder), add_(std::move(add)) {}

  std::function<Tensor()> operator[](Role output) {
    return [this, output] {
      if (!result_) result_ = add_();
      return builder_.output_beside(*result_, output).value();
    };
  }

 private:
  const Builder& builder_;
  std::function<Tensor()> add_;
  OptionalTensor result_;
};

/// Gives each input of the node its gradient.
void differentiate(Backward& step);

}  // namespace keirin::detail
