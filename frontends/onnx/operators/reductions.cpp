// Reductions, running sums, and the positions of extremes.
#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

using enum Function;

using Reduction = Tensor (*)(const Call&, const Tensor& x, const Dims& axes);

Results reduced(const Call& call, Reduction reduction) {
  const Tensor x = call["x"];
  Dims given = call.integers("axes");
  if (given.empty() && !call.flag("noop_with_empty_axes")) given = axes_from(0, x.rank());
  for (std::int64_t& axis : given) axis = axis_in(axis, x.rank());
  Dims axes;
  Shape kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (given.contains(axis)) {
      axes.push_back(axis);
    } else {
      kept.push_back(x.shape()[axis]);
    }
  }
  const Tensor y = stored(reduction(call, x, axes), x.type());
  return call.flag("keepdims", true) ? y : reshape(y, kept);
}

template <Reduction reduction>
Results with(const Call& call) {
  return reduced(call, reduction);
}

template <ReduceMode mode>
Tensor by(const Call& /*call*/, const Tensor& x, const Dims& axes) {
  return reduce(x, {mode, axes});
}

Tensor total(const Tensor& x, const Dims& axes) { return reduce(x, {ReduceMode::sum, axes}); }

Tensor sum_of_squares(const Call& /*call*/, const Tensor& x, const Dims& axes) {
  if (!is_integer(x.type())) return reduce(x, {ReduceMode::power_sum, axes});
  return total(apply(square, keirin::convert(x, s64)), axes);
}

Tensor l1_norm(const Call& /*call*/, const Tensor& x, const Dims& axes) {
  return is_integer(x.type())
             ? total(apply(abs, x.type() == u64 ? x : keirin::convert(x, s64)), axes)
             : lp_norm(x, axes, 1);
}

Tensor l2_norm(const Call& /*call*/, const Tensor& x, const Dims& axes) {
  return lp_norm(in_floats(x), axes, 2);
}

Tensor log_sum(const Call& /*call*/, const Tensor& x, const Dims& axes) {
  return apply(log, total(widened(in_floats(x)), axes));
}

Tensor log_sum_exp(const Call& call, const Tensor& given, const Dims& axes) {
  const Tensor x = in_floats(given);
  const double limit = highest_of(x.type() == f64 ? f64 : f32);
  const Tensor shift =
      pointwise({clip, -limit, limit}, {reduce(x, {ReduceMode::max, axes})});  // Never inf - inf.
  return log_sum(call, apply(exp, x - shift), axes) + shift;
}

/// That of integers is exact, and truncated.
Tensor mean(const Call& call, const Tensor& x, const Dims& axes) {
  if (!is_integer(x.type())) return reduce(x, {ReduceMode::mean, axes});
  Size terms = 1;
  for (const std::int64_t axis : axes) terms *= x.shape()[axis];
  if (bits_of(x.type()) < 64) return apply(trunc_div, total(x, axes), call.scalar_of(terms));
  // A sum of 64 bits could wrap, so each term is divided first.
  const Tensor count = stored(call.scalar_of(terms), x.type());
  const auto sum_of = [&](Function function) {
    return stored(total(apply(function, x, count), axes), x.type());
  };
  const Tensor remainders = sum_of(remainder);
  const Tensor below = sum_of(floor_div) + apply(floor_div, remainders, count);
  const Tensor is_inexact = pointwise(gt, apply(remainder, remainders, count), std::int64_t{0});
  return below + keirin::convert(apply(bit_and, pointwise(lt, below, std::int64_t{0}), is_inexact),
                                 x.type());
}

template <bool largest>
Results position(const Call& call) {
  const Tensor x = call["x"];
  const int axis = axis_in(call.integer("axis", 0), x.rank());
  const Tensor y = (largest ? argmax : argmin)(x, axis, call.flag("select_last_index"));
  return call.flag("keepdims", true) ? y : reshape(y, replaced(x.shape(), axis, {}));
}

Results top(const Call& call) {
  const int axis = axis_in(call.integer("axis", -1), call["x"].rank());
  const auto [values, indices] = top_k(call["x"], call.size("k"), axis, call.flag("largest", true));
  return {values, indices};
}

template <ReduceMode mode>
Results running(const Call& call) {
  const Tensor x = call["x"];
  const int axis = axis_in(call.integer("axis"), x.rank());
  return stored(scan(x, {mode, axis, call.flag("exclusive"), call.flag("reverse")}), x.type());
}

}  // namespace

Tensor lp_norm(const Tensor& x, const Dims& axes, double power) {
  const Tensor sum = reduce(widened(x), {ReduceMode::power_sum, axes, power});
  if (power == 2) return apply(sqrt, sum);
  return power == 1 ? sum : raised(sum, 1 / power);
}

std::vector<Operator> reduction_operators() {
  constexpr std::string_view operands = "x axes!?";
  constexpr std::string_view attributes = "axes keepdims noop_with_empty_axes";
  return {
      {"ArgMax", position<true>, "x", "axis keepdims select_last_index"},
      {"ArgMin", position<false>, "x", "axis keepdims select_last_index"},
      {"CumProd", running<ReduceMode::product>, "x axis!", "exclusive reverse", Flow::keeps},
      {"CumSum", running<ReduceMode::sum>, "x axis!", "exclusive reverse", Flow::keeps},
      {"ReduceL1", with<l1_norm>, operands, attributes},
      {"ReduceL2", with<l2_norm>, operands, attributes},
      {"ReduceLogSum", with<log_sum>, operands, attributes},
      {"ReduceLogSumExp", with<log_sum_exp>, operands, attributes},
      {"ReduceMax", with<by<ReduceMode::max>>, operands, attributes, Flow::picks},
      {"ReduceMean", with<mean>, operands, attributes},
      {"ReduceMin", with<by<ReduceMode::min>>, operands, attributes, Flow::picks},
      {"ReduceProd", with<by<ReduceMode::product>>, operands, attributes, Flow::picks},
      {"ReduceSum", with<by<ReduceMode::sum>>, operands, attributes, Flow::picks},
      {"ReduceSumSquare", with<sum_of_squares>, operands, attributes},
      {"TopK", top, "x k!", "axis k largest sorted", Flow::opaque, 2},
  };
}

}  // namespace keirin::detail::onnx
