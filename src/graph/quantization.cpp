// Quantising and dequantising.
#include "src/graph/builder.hpp"

namespace keirin {
namespace detail {
namespace {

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

/// Combines each element of x with the value for its group, in a float of at least this type.
Tensor apply_per_group(Builder& builder, Function function, const Tensor& x, const Tensor& values,
                       Type narrowest) {
  const GroupedDims split = split_into_groups(x.dims(), per_group(builder, x, values).dims());
  const Tensor result = builder.add_formula(
      {function}, {builder.reshape(x, split.whole), builder.reshape(values, split.groups)},
      widest_float({narrowest, x.type(), values.type()}));
  return builder.reshape(result, x.dims());
}

/// The float type through which integers saturate in `type` without rounding on the way.
Type float_that_holds(Type type) { return is_integer(type) && bits_of(type) > 8 ? f64 : f32; }

}  // namespace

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

Tensor Builder::add_dequantize(const Tensor& x, const Quantization& quantization) {
  const auto as_number = [&](const Tensor& tensor) {
    return tensor.type() == boolean ? converted(tensor, u8) : tensor;
  };
  const auto input = [&](Role role, const OptionalTensor& values) {
    return Input{role, values ? per_group(*this, x, as_number(*values)) : values};
  };
  const std::array inputs = {Input{Role::x, as_number(x)}, input(Role::x_scale, quantization.scale),
                             input(Role::x_zero_point, quantization.zero_point)};
  const Type type = widest_float({f32, x.type(), quantization.scale.value_or(x).type()});
  return add_node(Dequantize{}, inputs, std::array{Output{Role::result, type, x.dims()}});
}

Tensor Builder::saturated(const Tensor& x, Type type) {
  return converted(wraps(x.type(), type) ? converted(x, float_that_holds(type)) : x, type);
}

}  // namespace detail

Tensor dequantize(const Tensor& x, const Quantization& quantization) {
  return detail::Builder("dequantize", x).add_dequantize(x, quantization);
}

Tensor quantize(const Tensor& x, Type type, const Quantization& quantization) {
  using detail::apply_per_group;
  detail::Builder builder("quantize", x);
  Tensor steps = x;
  if (quantization.scale) {
    steps = apply_per_group(builder, Function::div, steps, *quantization.scale, f32);
  }
  if (quantization.zero_point) {
    if (is_integer(type)) steps = pointwise({Function::round}, {steps});
    steps = apply_per_group(builder, Function::add, steps, *quantization.zero_point,
                            detail::float_that_holds(type));
  }
  return is_integer(steps.type()) ? builder.saturated(steps, type) : convert(steps, type);
}

}  // namespace keirin
