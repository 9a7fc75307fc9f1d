// For each operation, the gradients of its inputs from that of its result.
#include <utility>

#include "src/graph/gradients.hpp"

namespace keirin::detail {
namespace {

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

/// A convolution and its two gradients are the partial derivatives of one trilinear form in the
/// input, the weights and the output. Each member gives one of the three from the other two.
struct ConvolutionForm {
  Builder& builder;
  const Window& window;
  Tensor x;
  Tensor w;
  Tensor y;

  Tensor output() const {
    return builder.add_operation(Conv{window}, {{Role::x, x}, {Role::w, w}});
  }
  Tensor input() const {
    return builder.add_operation(ConvDataGradient{window, x.dims().from(2)},
                                 {{Role::x, y}, {Role::w, w}});
  }
  Tensor weights() const {
    return builder.add_operation(ConvWeightGradient{window, w.dims()[0]},
                                 {{Role::x, x}, {Role::dy, y}});
  }
};

void rule(const Conv& conv, Backward& step) {
  const ConvolutionForm form{step.builder, conv.window, step[Role::x], step[Role::w], step.dy};
  step.give(Role::x, [&] { return form.input(); });
  step.give(Role::w, [&] { return form.weights(); });
}

void rule(const ConvDataGradient& conv, Backward& step) {
  const ConvolutionForm form{step.builder, conv.window, step.dy, step[Role::w], step[Role::x]};
  step.give(Role::x, [&] { return form.output(); });
  step.give(Role::w, [&] { return form.weights(); });
}

void rule(const ConvWeightGradient& conv, Backward& step) {
  const ConvolutionForm form{step.builder, conv.window, step[Role::x], step.dy, step[Role::dy]};
  step.give(Role::x, [&] { return form.input(); });
  step.give(Role::dy, [&] { return form.output(); });
}

Tensor transposed(const Tensor& matrix) {
  Dims axes;
  for (int axis = 0; axis < matrix.rank() - 2; ++axis) axes.push_back(axis);
  axes.push_back(-1);
  axes.push_back(-2);
  return transpose(matrix, axes);
}

/// The matrices of a batch, one below the other.
Tensor stacked(const Tensor& matrices) {
  Dims dims = matrices.dims();
  const std::int64_t columns = std::exchange(dims[dims.size() - 1], 1);
  return reshape(matrices, {dims.product(), columns});
}

void rule(const Matmul& /*matmul*/, Backward& step) {
  const Tensor x = step[Role::x];
  const Tensor w = step[Role::w];
  step.give(Role::x, [&] { return matmul(step.dy, transposed(w)); });
  step.give(Role::w, [&] {
    const Dims dims = w.dims();
    const bool shared =
        std::all_of(dims.begin(), dims.end() - 2, [](auto size) { return size == 1; });
    if (!shared) return matmul(transposed(x), step.dy);
    // One product sums over the whole batch, with no gradient held for each of its members.
    return reshape(matmul(transposed(stacked(x)), stacked(step.dy)), dims);
  });
}

void rule(const Pool& pool, Backward& step) {
  step.give(Role::x, [&] {
    return step.builder.add_operation(
        PoolGradient{pool, step[Role::x].dims().from(2)},
        {{Role::dy, step.dy}, {Role::indices, step.find(Role::indices)}});
  });
}

void rule(const PoolGradient& gradient, Backward& step) {
  if (gradient.forward.mode == PoolMode::max) step.refuse(Role::dy, "the gradient of max pooling");
  step.give(Role::dy,
            [&] { return step.builder.add_operation(gradient.forward, {{Role::x, step.dy}}); });
}

void rule(const Resample& forward, Backward& step) {
  step.give(Role::x,
            [&] { return resample_gradient(step.dy, step[Role::x].dims().from(2), forward.mode); });
}

void rule(const ResampleGradient& gradient, Backward& step) {
  step.give(Role::dy,
            [&] { return resample(step.dy, step[Role::dy].dims().from(2), gradient.mode); });
}

void rule(const Softmax& softmax, Backward& step) {
  step.give(Role::x, [&] { return softmax_gradient(step.y, step.dy, softmax); });
}

void rule(const Norm& norm, Backward& step) {
  for (const Role given : {Role::mean, Role::variance}) step.refuse(given, "a norm");
  const OptionalTensor parameter =
      step.find(Role::scale) ? step.find(Role::scale) : step.find(Role::shift);
  const NormGradient gradient{norm, parameter ? parameter->dims() : Dims::filled(step.y.rank(), 1)};
  Once gradients(step.builder, [&] {
    std::vector<Input> inputs = {{Role::x, step[Role::x]}, {Role::dy, step.dy}};
    for (const Role role : {Role::mean, Role::variance, Role::scale}) {
      inputs.push_back({role, step.find(role)});
    }
    return step.builder.add_operation(gradient, inputs);
  });
  step.give(Role::x, gradients[Role::result]);
  step.give(Role::scale, gradients[Role::dscale]);
  step.give(Role::shift, gradients[Role::dshift]);
}

void rule(const Attention& attention, Backward& step) {
  step.refuse(Role::mask, "attention");
  Once gradients(step.builder, [&] {
    std::vector<Input> inputs;
    inputs.reserve(step.node.inputs.size() + 3);
    for (const Edge& edge : step.node.inputs) inputs.push_back({edge.role, step[edge.role]});
    inputs.insert(
        inputs.end(),
        {{Role::y, step.y}, {Role::dy, step.dy}, {Role::log_sum_exp, step[Role::log_sum_exp]}});
    return step.builder.add_operation(AttentionGradient{attention}, inputs);
  });
  step.give(Role::query, gradients[Role::result]);
  step.give(Role::key, gradients[Role::dkey]);
  step.give(Role::value, gradients[Role::dvalue]);
}

/// For each element, the product of the others. Dividing the whole product would fail at a zero.
Tensor product_of_others(Backward& step, const Tensor& x, const Dims& axes) {
  const Tensor is_zero = convert(pointwise({Function::eq}, {x, step.zero()}), float_type(x.type()));
  const Tensor nonzero = x + is_zero;
  const Tensor no_other_zero =
      pointwise({Function::eq}, {reduce(is_zero, {ReduceMode::sum, axes}), is_zero});
  return reduce(nonzero, {ReduceMode::product, axes}) / nonzero * no_other_zero;
}

Tensor reduce_gradient(const Reduce& forward, Backward& step) {
  const Tensor x = step[Role::x];
  if (forward.mode == ReduceMode::sum) return broadcast(step.dy, x.dims());
  if (forward.mode == ReduceMode::product) {
    return step.dy * product_of_others(step, x, forward.axes);
  }
  if (forward.mode == ReduceMode::mean) {
    const double share = static_cast<double>(step.y.dims().product()) / x.dims().product();
    return broadcast(linear(step.dy, share), x.dims());
  }
  if (forward.mode == ReduceMode::power_sum) {
    const Formula power{Function::pow, 1, forward.power, Form::derivative};
    const Formula sign{.function = Function::abs, .form = Form::derivative};
    return step.dy * pointwise(power, {pointwise({Function::abs}, {x})}) * pointwise(sign, {x});
  }
  // Ties share the gradient.
  const Tensor is_extreme = convert(pointwise({Function::eq}, {x, step.y}), float_type(x.type()));
  return is_extreme * (step.dy / reduce(is_extreme, {ReduceMode::sum, forward.axes}));
}

void rule(const Reduce& forward, Backward& step) {
  step.give(Role::x, [&] { return reduce_gradient(forward, step); });
}

void rule(const Concat& concat, Backward& step) {
  std::int64_t begin = 0;
  for (int part = 0; part < std::ssize(step.node.inputs); ++part) {
    const std::int64_t end = begin + step.input(part).dims()[concat.axis];
    step.give(part, [&] { return slice(step.dy, concat.axis, begin, end); });
    begin = end;
  }
}

/// The other operations are themselves gradients, and not linear in their inputs.
template <class Attributes>
void rule(const Attributes& attributes, Backward& step) {
  const auto kind = static_cast<OpKind>(Operation(attributes).index());
  for (const Edge& edge : step.node.inputs) step.refuse(edge.role, name_of(kind));
}

}  // namespace

void differentiate(const Operation& operation, Backward& step) {
  std::visit([&](const auto& attributes) { rule(attributes, step); }, operation);
}

}  // namespace keirin::detail
