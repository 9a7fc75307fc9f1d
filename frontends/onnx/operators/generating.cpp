// Operators that read shapes, or make tensors from a few numbers.
//
// A large range or mask that depends on an input is made in each run, so that no plan holds it.
#include <cmath>

#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

Results shape_of(const Call& call) {
  const Shape shape = call["x"].shape();
  const auto place = [&](std::int64_t axis) {
    return static_cast<int>(
        std::clamp<std::int64_t>(axis < 0 ? axis + shape.size() : axis, 0, shape.size()));
  };
  const Shape part =
      part_of(shape, place(call.integer("start", 0)), place(call.integer("end", max_rank)));
  return call.trace.tensor_of(part);
}

Results size_of(const Call& call) { return call.scalar_of(call["x"].shape().product()); }

Results constant_of_shape(const Call& call) {
  const Attribute* value = call.node.attribute("value");
  if (value != nullptr && !value->weight) fail("the value must be a tensor");
  const Tensor element =
      value != nullptr ? reshape(call.constant(*value->weight), {}) : call.scalar(f32, 0);
  Results results = broadcast(element, Shape(call.sizes("shape")));
  results.element = element;
  return results;
}

/// How far each element of a matrix lies to the right of its diagonal.
Tensor diagonals(const Call& call, Size rows, Size columns) {
  return call.positions(columns) - along(call.positions(rows), 0, 2);
}

Results eye_like(const Call& call) {
  const Shape shape = shape_of_rank(call["x"], 2);
  const Tensor is_one =
      pointwise(Function::eq, diagonals(call, shape[0], shape[1]), call.integer("k", 0));
  return convert(is_one, call.type("dtype", call["x"].type()));
}

Results triangle(const Call& call) {
  const Tensor x = call["x"];
  const Size rows = x.shape()[axis_in(-2, x.rank())];
  const Size columns = x.shape().back();
  const Tensor diagonal = call.has("k") ? reshape(call["k"], {}) : call.scalar(s64, 0);
  const bool is_upper = call.flag("upper", true);
  const bool is_small =
      rows.is_fixed() && columns.is_fixed() && rows * columns <= Trace::max_known_elements;
  const Tensor is_kept =
      call.has_only_constants() || is_small
          ? apply(is_upper ? Function::ge : Function::le, diagonals(call, rows, columns), diagonal)
          : triangular_mask(diagonal, rows, columns, is_upper);
  return select(is_kept, x, call.scalar(x.type(), 0));
}

Tensor spaced(const Call& call, Size count) {
  const Tensor start = reshape(call["start"], {});
  const Tensor delta = reshape(call["delta"], {});
  const bool is_small = count.is_fixed() && count <= Trace::max_known_elements;
  const bool is_folded =
      call.has_only_constants() || (is_small && call.operand("start").is_constant);
  if (!is_folded) return stored(arange(start, delta, count), start.type());
  const Type wide = is_integer(start.type()) ? s64 : f64;
  const Tensor steps = convert(call.positions(count), wide) * convert(delta, wide);
  return convert(steps + convert(start, wide), start.type());
}

Results range_over(const Call& call, Size span) {
  const Size delta = call.size("delta");
  if (delta == 0) fail("the step must not be 0");
  return spaced(call, std::max<Size>(-(-span / delta), 0));
}

Results range(const Call& call) {
  if (is_integer(call["start"].type()))
    return range_over(call, call.size("limit") - call.size("start"));
  const double delta = call.number("delta");
  if (delta == 0) fail("the step must not be 0");
  // The count is computed by tensors, so that it stays symbolic where a bound comes from a shape.
  const auto bound = [&](std::string_view name) { return convert(reshape(call[name], {}), f64); };
  const Tensor steps = linear(
      apply(Function::floor, (bound("start") - bound("limit")) / call.scalar(f64, delta)), -1);
  const Tensor checked = select(pointwise(Function::lt, steps, 0x1p56),
                                pointwise(Function::max, steps, 0.0), call.scalar(f64, -1));
  const Size count = call.trace.sizes_in(convert(checked, s64)).front();
  if (count < 0) fail("a range cannot have {} elements", call.trace.numbers_in(steps).front());
  return spaced(call, count);
}

Results range_over_span(const Call& call) { return range_over(call, call.size("span")); }

template <Distribution distribution>
Results random(const Call& call) {
  const OptionalTensor like = call.optional("x");
  if (!like && !call.has("shape")) fail("needs the attribute shape");
  const Tensor drawn =
      random_numbers(call.seed(), like ? like->shape() : Shape(call.sizes("shape")), distribution);
  const double low = call.number("low", 0);
  const Tensor y = distribution == Distribution::uniform
                       ? linear(drawn, call.number("high", 1) - low, low)
                       : linear(drawn, call.number("scale", 1), call.number("mean", 0));
  return stored(y, call.type("dtype", like ? like->type() : f32));
}

}  // namespace

std::vector<Operator> generating_operators() {
  using enum Distribution;
  return {
      {"Constant", nullptr, "",
       "sparse_value value value_float value_floats value_int value_ints value_string "
       "value_strings"},
      {"ConstantOfShape", constant_of_shape, "shape!", "value", Flow::fills},
      {"EyeLike", eye_like, "x~", "dtype k", Flow::grows},
      {"RandomNormal", random<normal>, "", "dtype mean scale seed shape", Flow::random},
      {"RandomNormalLike", random<normal>, "x~", "dtype mean scale seed", Flow::random},
      {"RandomUniform", random<uniform>, "", "dtype high low seed shape", Flow::random},
      {"RandomUniformLike", random<uniform>, "x~", "dtype high low seed", Flow::random},
      {"Range", range, "start! limit! delta!", "stash_type", Flow::grows},
      {" RangeOverSpan", range_over_span, "start span! delta!", "stash_type", Flow::grows},
      {"Shape", shape_of, "x~", "start end", Flow::keeps},
      {"Size", size_of, "x~", "", Flow::keeps},
      {"Trilu", triangle, "x k?", "upper"},
  };
}

}  // namespace keirin::detail::onnx
