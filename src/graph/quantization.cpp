// Quantising and dequantising.
#include <cmath>

#include "src/graph/builder.hpp"
#include "src/graph/constant.hpp"
#include "src/graph/queries.hpp"

namespace keirin {
namespace detail {
namespace {

/// A scale or a zero point at x's rank.
Tensor per_group(Builder& builder, const Tensor& x, const Tensor& values) {
  Tensor padded = builder.with_rank(values, x.rank());
  const auto divides = [](Size groups, Size size) {
    return groups == 0 ? size == 0 : size % groups == 0;
  };
  if (!std::ranges::equal(padded.shape(), x.shape(), divides)) {
    builder.fail("each dimension of {} must divide that of {}", builder.describe(values),
                 builder.describe(x));
  }
  return padded;
}

/// Calls `combine(x, values)` in shapes in which each element meets the value for its group.
Tensor apply_per_group(Builder& builder, const Tensor& x, const Tensor& values,
                       const auto& combine) {
  const GroupedDims split = split_into_groups(x.shape(), per_group(builder, x, values).shape());
  return builder.reshape(
      combine(builder.reshape(x, split.whole), builder.reshape(values, split.groups)), x.shape());
}

/// Computed in a float of at least this type.
auto in_floats(Builder& builder, Function function, Type narrowest) {
  return [&builder, function, narrowest](const Tensor& a, const Tensor& b) {
    return builder.add_formula({function}, {a, b}, widest_float({narrowest, a.type(), b.type()}));
  };
}

/// f32 holds these even beside the 2^23 with which kernels turn a field of bits into a number.
constexpr double largest_small_integer = 0x1p22;

/// Whether f32 holds the tensor's integers, as far as its type or a constant's data tell.
bool is_exact_in_f32(const Builder& builder, const Tensor& tensor) {
  if (!is_integer(tensor.type()) || is_lossless(tensor.type(), f32)) return true;
  const GraphData& graph = builder.graph();
  const TensorData& data = graph.tensors[viewed_tensor(graph, builder.index_of(tensor))];
  if (data.kind != TensorKind::constant) return false;
  const TensorSpec spec = spec_of(data);
  const std::shared_ptr<const void> bytes = ConstantData::of(*data.constant).borrow();
  for (std::int64_t position = 0, count = spec.elements(); position < count; ++position) {
    const double value = read_element(spec.type, bytes.get(), spec.offset_of(position));
    if (std::abs(value) > largest_small_integer) return false;
  }
  return true;
}

/// a + b in s64, which stops at the ends of that type.
Tensor saturating_sum(Builder& builder, const Tensor& a, const Tensor& b) {
  using enum Function;
  const Tensor addend = builder.converted(b, s64);
  const Tensor lowest = pointwise(sub, INT64_MIN, pointwise(min, addend, 0));
  const Tensor highest = pointwise(sub, INT64_MAX, pointwise(max, addend, 0));
  return pointwise({min}, {pointwise({max}, {builder.converted(a, s64), lowest}), highest}) +
         addend;
}

/// Whole steps plus a zero point of integers, where f64 would round the sum or one of its terms.
Tensor sum_in_s64(Builder& builder, const Tensor& steps, const Tensor& zero_point) {
  if (is_integer(steps.type())) return saturating_sum(builder, zero_point, steps);
  // A zero point may bring back a float that is beyond s64, so that is added in two halves.
  constexpr double beyond_return = 0x1p64;
  const Tensor whole =
      pointwise({Function::clip, -beyond_return, beyond_return}, {builder.converted(steps, f64)});
  const Tensor half = pointwise({Function::trunc}, {linear(whole, 0.5)});
  const Tensor sum =
      saturating_sum(builder, saturating_sum(builder, zero_point, half), whole - half);
  const Tensor is_too_high = pointwise(Function::eq, whole, beyond_return);  // Its halves are too.
  return select(is_too_high, builder.add_scalar(s64, INT64_MAX), sum) *
         pointwise({Function::eq}, {steps, steps});  // A NaN gives 0.
}

/// In the cheapest type in which the sum is exact wherever `type` holds it.
Tensor add_zero_point(Builder& builder, const Tensor& steps, const Tensor& zero_point, Type type) {
  const auto sum_in = [&](Type narrowest) {
    return apply_per_group(builder, steps, zero_point,
                           in_floats(builder, Function::add, narrowest));
  };
  if (!is_integer(type)) return sum_in(f32);
  if (type == u64 || steps.type() == u64 || zero_point.type() == u64) {
    builder.fail("adds a zero point in s64, so no argument and no result can be u64");
  }
  const bool are_exact = is_exact_in_f32(builder, steps) && is_exact_in_f32(builder, zero_point);
  if (are_exact && type != s64) return sum_in(float_that_holds(type));
  const bool has_s64 = type == s64 || steps.type() == s64 || zero_point.type() == s64;
  if (!has_s64 || !is_integer(zero_point.type())) return sum_in(f64);
  return apply_per_group(builder, steps, zero_point, [&](const Tensor& a, const Tensor& b) {
    return sum_in_s64(builder, a, b);
  });
}

}  // namespace

GroupedDims split_into_groups(const Shape& whole, const Shape& groups) {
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
  const Dequantize node{quantization.zero_point &&
                        is_exact_in_f32(*this, *quantization.zero_point)};
  return add_node(node, inputs, std::array{Output{Role::result, type, x.shape()}});
}

}  // namespace detail

Tensor dequantize(const Tensor& x, const Quantization& quantization) {
  return detail::Builder("dequantize", x).add_dequantize(x, quantization);
}

Tensor quantize(const Tensor& x, Type type, const Quantization& quantization) {
  detail::Builder builder("quantize", x);
  Tensor steps = x;
  if (quantization.scale) {
    steps = detail::apply_per_group(builder, steps, *quantization.scale,
                                    detail::in_floats(builder, Function::div, f32));
  }
  if (quantization.zero_point) {
    if (is_integer(type)) steps = pointwise({Function::round}, {steps});
    steps = detail::add_zero_point(builder, steps, *quantization.zero_point, type);
  }
  return is_integer(steps.type()) ? builder.saturated(steps, type) : convert(steps, type);
}

}  // namespace keirin
