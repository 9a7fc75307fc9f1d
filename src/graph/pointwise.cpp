// Pointwise functions, conversion and quantisation.
#include "src/graph/shape_rules.hpp"

namespace keirin {
namespace detail {
namespace {

void check_formula(const Builder& builder, const Formula& formula, std::size_t arguments) {
  const std::string_view name = name_of(formula.function);
  const std::size_t arity = arity_of(formula.function);
  if (arguments != arity) builder.fail("{} takes {} arguments, got {}", name, arity, arguments);
  if (formula.form != Form::value && arity > 1) {
    builder.fail("{} has several arguments, and so no derivative form", name);
  }
  if (formula.form == Form::derivative_from_result &&
      !has_derivative_from_result(formula.function)) {
    builder.fail("the derivative of {} does not follow from its result", name);
  }
}

/// A scale or a zero point at x's rank.
Tensor per_group(Builder& builder, const Tensor& x, const Tensor& values) {
  Tensor padded = builder.with_rank(values, x.rank());
  const auto divides = [](std::int64_t groups, std::int64_t size) {
    return groups == 0 ? size == 0 : size % groups == 0;
  };
  if (!std::ranges::equal(padded.dims(), x.dims(), divides)) {
    builder.fail("each dimension of {} must divide that of {}", builder.describe(values),
                 builder.describe(x));
  }
  return padded;
}

/// Combines each element of x with the value for its group.
Tensor apply_per_group(Builder& builder, Function function, const Tensor& x,
                       const OptionalTensor& values) {
  if (!values) return x;
  const GroupedDims split = split_into_groups(x.dims(), per_group(builder, x, *values).dims());
  const Tensor result = builder.add_formula(
      {function}, {builder.reshape(x, split.whole), builder.reshape(*values, split.groups)}, f32);
  return builder.reshape(result, x.dims());
}

bool is_comparison(Function function) {
  return function >= Function::eq && function <= Function::ge;
}

/// f32 would round s64, so among integers alone it is computed in f64. Beside a float it is
/// converted first, so that a mask does not take a network's activations out of single precision.
Tensor add_formula_of_s64(Builder& builder, const Formula& formula, std::vector<Tensor> arguments) {
  const bool has_condition = formula.function == Function::select;
  const std::span values = std::span(arguments).subspan(has_condition ? 1 : 0);
  const bool in_f64 = std::ranges::count(values, f64, &Tensor::type) != 0 ||
                      (std::ranges::count(values, s64, &Tensor::type) != 0 &&
                       std::ranges::all_of(values, is_integer, &Tensor::type));
  if (in_f64) {
    const Tensor result = builder.add_formula(formula, arguments, f64);
    return is_comparison(formula.function) ? convert(result, f32) : result;
  }
  for (Tensor& argument : arguments) {
    if (argument.type() == s64) argument = convert(argument, f32);
  }
  return builder.add_formula(formula, arguments);
}

}  // namespace

bool has_derivative_from_result(Function function) {
  using enum Function;
  constexpr std::array functions = {relu, elu, tanh, logistic, exp, sqrt, clip_open};
  return std::ranges::find(functions, function) != functions.end();
}

GroupedDims split_into_groups(const Dims& whole, const Dims& groups) {
  GroupedDims split;
  for (int axis = 0; axis < whole.size(); ++axis) {
    const bool broadcasts = groups[axis] == 1 || groups[axis] == whole[axis];
    split.whole.push_back(broadcasts ? whole[axis] : groups[axis]);
    split.groups.push_back(groups[axis]);
    if (broadcasts) continue;
    split.whole.push_back(whole[axis] / groups[axis]);
    split.groups.push_back(1);
  }
  return split;
}

Outputs outputs_of(const Pointwise& /*pointwise*/, Call& call) {
  const Tensor x = call[Role::x];
  return {{Role::result, x.type(), x.dims()}};
}

Tensor Builder::add_formula(const Formula& formula, const std::vector<Tensor>& arguments,
                            std::optional<Type> narrowest) {
  check_formula(*this, formula, arguments.size());
  const int rank = std::ranges::max(arguments, {}, &Tensor::rank).rank();
  std::array<Input, 3> inputs{};
  std::array<Type, 4> types{};
  types.fill(narrowest.value_or(arguments[0].type()));
  Dims dims = Dims::filled(rank, 1);
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const Tensor argument = with_rank(arguments[position], rank);
    const std::optional<Dims> joint = broadcast_dims(dims, argument.dims());
    if (!joint) {
      fail("{} does not broadcast with {}", describe(argument),
           position == 1 ? describe(arguments[0]) : to_string(dims));
    }
    dims = *joint;
    inputs[position] = {Role::x, argument};
    types[position] = argument.type();
  }
  return add_node(formula, inputs, std::array{Output{Role::result, widest_float(types), dims}});
}

Tensor Builder::add_dequantize(const Tensor& x, const Quantization& quantization) {
  const auto input = [&](Role role, const OptionalTensor& values) {
    return Input{role, values ? per_group(*this, x, *values) : values};
  };
  const std::array inputs = {Input{Role::x, x}, input(Role::x_scale, quantization.scale),
                             input(Role::x_zero_point, quantization.zero_point)};
  const Type type = widest_float({f32, x.type(), quantization.scale.value_or(x).type()});
  return add_node(Dequantize{}, inputs, std::array{Output{Role::result, type, x.dims()}});
}

}  // namespace detail

using detail::Builder;

Tensor pointwise(const Formula& formula, const std::vector<Tensor>& arguments) {
  if (arguments.empty()) fail("{}: got no arguments", name_of(formula.function));
  Builder builder(name_of(formula.function), arguments[0]);
  return std::ranges::count(arguments, s64, &Tensor::type) != 0
             ? detail::add_formula_of_s64(builder, formula, arguments)
             : builder.add_formula(formula, arguments);
}

Tensor relu(const Tensor& x) { return pointwise({Function::relu}, {x}); }
Tensor gelu(const Tensor& x) { return pointwise({Function::gelu_erf}, {x}); }

Tensor linear(const Tensor& x, double factor, double offset) {
  return pointwise({Function::linear, factor, offset}, {x});
}

Tensor select(const Tensor& condition, const Tensor& yes, const Tensor& no) {
  return pointwise({Function::select}, {condition, yes, no});
}

Tensor operator+(const Tensor& a, const Tensor& b) { return pointwise({Function::add}, {a, b}); }
Tensor operator-(const Tensor& a, const Tensor& b) { return pointwise({Function::sub}, {a, b}); }
Tensor operator*(const Tensor& a, const Tensor& b) { return pointwise({Function::mul}, {a, b}); }
Tensor operator/(const Tensor& a, const Tensor& b) { return pointwise({Function::div}, {a, b}); }

Tensor convert(const Tensor& x, Type type) {
  return Builder("convert", x).add_node(detail::Convert{}, x, type, x.dims());
}

Tensor dequantize(const Tensor& x, const Quantization& quantization) {
  return Builder("dequantize", x).add_dequantize(x, quantization);
}

Tensor quantize(const Tensor& x, Type type, const Quantization& quantization) {
  Builder builder("quantize", x);
  const Tensor scaled = detail::apply_per_group(builder, Function::div, x, quantization.scale);
  return convert(detail::apply_per_group(builder, Function::add, scaled, quantization.zero_point),
                 type);
}

}  // namespace keirin
