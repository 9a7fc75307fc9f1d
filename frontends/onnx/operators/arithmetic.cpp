// Elementwise arithmetic, and conversions between types.
#include <cmath>

#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

using enum Function;

/// An operand's value, if it is one known number that broadcasts to the floats x. As a parameter of
/// the function, it costs the kernel no operand.
std::optional<double> scalar_beside(const Call& call, std::string_view name, const Tensor& x) {
  const Tensor tensor = call[name];
  const bool fits = is_single(tensor) && tensor.rank() <= x.rank() && !is_integer(x.type());
  return fits ? call.uniform(name) : std::nullopt;
}

/// Exporters leave attention masks that hide nothing. Adding +0 only turns a -0 into +0.
bool adds_nothing(const Call& call, std::string_view name, const Tensor& x) {
  const std::optional<double> value = call.uniform(name);
  return value == 0 && !std::signbit(*value) &&
         common_shape(call[name].shape(), x.shape()) == x.shape();
}

Results addition(const Call& call) {
  check_same_types(call["a"], call["b"]);
  for (const auto& [first, second] : {std::pair("a", "b"), std::pair("b", "a")}) {
    const Tensor x = call[first];
    if (adds_nothing(call, second, x)) return is_integer(x.type()) ? x : keirin::linear(x, 1, 0);
    if (const auto offset = scalar_beside(call, second, x)) return keirin::linear(x, 1, *offset);
  }
  return call["a"] + call["b"];
}

Results subtraction(const Call& call) {
  const Tensor a = call["a"];
  const Tensor b = call["b"];
  check_same_types(a, b);
  if (const auto offset = scalar_beside(call, "b", a)) return keirin::linear(a, 1, -*offset);
  if (const auto offset = scalar_beside(call, "a", b)) return keirin::linear(b, -1, *offset);
  return a - b;
}

Results multiplication(const Call& call) {
  const Tensor a = call["a"];
  const Tensor b = call["b"];
  check_same_types(a, b);
  // A product of two scales can join the epilogue that applies it.
  if (is_single(a) && is_single(b)) return a * b;
  if (const auto factor = scalar_beside(call, "b", a)) return keirin::linear(a, *factor);
  if (const auto factor = scalar_beside(call, "a", b)) return keirin::linear(b, *factor);
  return a * b;
}

Results division(const Call& call) {
  check_same_types(call["a"], call["b"]);
  return apply(is_integer(call["a"].type()) ? trunc_div : div, call["a"], call["b"]);
}

Results modulo(const Call& call) {
  check_same_types(call["a"], call["b"]);
  return apply(call.flag("fmod") ? fmod : remainder, call["a"], call["b"]);
}

Results exponentiation(const Call& call) {
  const Tensor x = call["x"];
  const Tensor y = call["exponent"];
  const std::optional<double> exponent = scalar_beside(call, "exponent", x);
  if (exponent && !std::isnan(*exponent)) return raised(x, *exponent);
  if (!is_integer(y.type())) return stored(apply(power, in_floats(x), y), x.type());
  // A signed base and an exponent of u64 would meet in f64. In u64 the power has the same bits.
  const bool is_unsigned = is_integer(x.type()) && y.type() == u64;
  return stored(apply(power, is_unsigned ? stored(x, u64) : x, y), x.type());
}

Tensor combined(const std::vector<Tensor>& operands, Function function, bool widens = false) {
  Tensor result = widens ? widened(operands.front()) : operands.front();
  for (const Tensor& next : std::span(operands).subspan(1)) {
    check_same_types(operands.front(), next);
    result = apply(function, result, next);
  }
  return result;
}

template <Function function>
Results of_all(const Call& call) {
  return combined(call.rest("x"), function);
}

Results total(const Call& call) {
  const std::vector<Tensor> operands = call.rest("x");
  return stored(combined(operands, add, operands.size() > 2), operands.front().type());
}

Results mean(const Call& call) {
  const std::vector<Tensor> operands = call.rest("x");
  return stored(pointwise(div, combined(operands, add, true), std::ssize(operands)),
                operands.front().type());
}

Results clipped(const Call& call) {
  const Tensor x = call["x"];
  // Before opset 11 the bounds were attributes, of f32. One that is left out is still finite.
  const double limit = highest_of(call.node.opset < 11 ? f32 : x.type());
  const auto known = [&](std::string_view name, double fallback) {
    return call.optional(name) ? scalar_beside(call, name, x) : call.node.number(name, fallback);
  };
  const std::optional<double> low = known("min", -limit);
  const std::optional<double> high = known("max", limit);
  if (low && high && *low <= *high && !is_integer(x.type()))
    return pointwise({clip, *low, *high}, {x});
  Tensor y = x;
  const auto bound = [&](std::string_view name, Function function, double fallback) {
    if (call.optional(name)) {
      y = apply(function, y, call[name]);
    } else if (call.has(name) || !is_integer(x.type())) {
      y = pointwise(function, y, call.number(name, fallback));
    }
  };
  bound("min", max, -limit);
  bound("max", min, limit);
  return stored(y, x.type());
}

Tensor negated(const Tensor& x) {
  return is_integer(x.type()) ? pointwise(sub, std::int64_t{0}, x) : keirin::linear(x, -1);
}

Results negation(const Call& call) { return negated(call["x"]); }
Results ceiling(const Call& call) { return negated(apply(floor, negated(call["x"]))); }

Results reciprocal(const Call& call) {
  return stored(pointwise(div, 1.0, call["x"]), call["x"].type());
}

Results sign(const Call& call) {
  const Tensor x = call["x"];
  const auto is = [&](Function side) {
    return keirin::convert(pointwise(side, x, std::int64_t{0}), x.type());
  };
  return keirin::select(apply(ne, x, x), x, is(gt) - is(lt));  // Keeps a NaN.
}

/// In f32 it may be off in the last bit, which would move T5's position buckets.
Results logarithm(const Call& call) {
  const Tensor x = call["x"];
  return stored(apply(log, call.node.is_rounded ? keirin::convert(x, f64) : x), x.type());
}

// `saturate` and `round_mode` concern only 8-bit floats.
Results cast(const Call& call) { return stored(call["x"], call.type("to")); }
Results cast_like(const Call& call) { return stored(call["x"], call["like"].type()); }

}  // namespace

/// With a constant exponent, `pow` has vector code that `power` lacks.
Tensor raised(const Tensor& x, double exponent) {
  return pointwise(exponent == 2 ? Formula{square} : Formula{pow, 1, exponent}, {x});
}

std::vector<Operator> arithmetic_operators() {
  constexpr Flow each = Flow::elementwise;
  return {
      {"Abs", unary<abs>, "x", "", each},
      {"Acos", unary<acos>},
      {"Acosh", unary<acosh>},
      {"Add", addition, "a b", "", each},
      {"Asin", unary<asin>},
      {"Asinh", unary<asinh>},
      {"Atan", unary<atan>},
      {"Atanh", unary<atanh>},
      {"Cast", cast, "x", "to saturate round_mode", each},
      {"CastLike", cast_like, "x like~", "saturate round_mode", Flow::keeps},
      {"Ceil", ceiling, "x", "", each},
      {"Clip", clipped, "x min? max?", "min max", each},
      {"Cos", unary<cos>},
      {"Cosh", unary<cosh>},
      {"Div", division, "a b", "", each},
      {"Exp", unary<exp>, "x", "", each},
      {"Expm1", unary<expm1>, "x", "", each},
      {"Floor", unary<floor>, "x", "", each},
      {"Log", logarithm, "x", "", each},
      {"Log1p", unary<log1p>, "x", "", each},
      {"Max", of_all<max>, "x...", "", each},
      {"Mean", mean, "x...", "", each},
      {"Min", of_all<min>, "x...", "", each},
      {"Mod", modulo, "a b", "fmod", each},
      {"Mul", multiplication, "a b", "", each},
      {"Neg", negation, "x", "", each},
      {"Pow", exponentiation, "x exponent", "", each},
      {"Reciprocal", reciprocal, "x", "", each},
      {"Round", unary<round>, "x", "", each},
      {"Sign", sign, "x", "", each},
      {"Sin", unary<sin>},
      {"Sinh", unary<sinh>},
      {"Sqrt", unary<sqrt>, "x", "", each},
      {"Sub", subtraction, "a b", "", each},
      {"Sum", total, "x...", "", each},
      {"Tan", unary<tan>},
  };
}

}  // namespace keirin::detail::onnx
