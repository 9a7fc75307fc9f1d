// Comparisons, logic, the bitwise family, and selection.
#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

using enum Function;

template <Function function>
Results binary(const Call& call) {
  check_same_types(call["a"], call["b"]);
  return apply(function, call["a"], call["b"]);
}

Results shift(const Call& call) {
  if (!call.has("direction")) fail("needs the attribute direction");
  const bool is_left = call.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}});
  return is_left ? binary<shift_left>(call) : binary<shift_right>(call);
}

Results complement(const Call& call) { return bit_not(call["x"]); }
Results is_nan(const Call& call) { return apply(ne, call["x"], call["x"]); }

Results is_infinite(const Call& call) {
  const auto is = [&](std::string_view detect, double sign) {
    using Limits = std::numeric_limits<double>;
    // Nothing equals NaN.
    const double value = call.flag(detect, true) ? sign * Limits::infinity() : Limits::quiet_NaN();
    return pointwise(eq, call["x"], value);
  };
  return apply(bit_or, is("detect_positive", 1), is("detect_negative", -1));
}

Results where(const Call& call) {
  check_same_types(call["yes"], call["no"]);
  return keirin::select(call["condition"], call["yes"], call["no"]);
}

}  // namespace

std::vector<Operator> logic_operators() {
  constexpr Flow each = Flow::elementwise;
  return {
      {"And", binary<bit_and>, "a b", "", each},
      {"BitShift", shift, "a b", "direction", each},
      {"BitwiseAnd", binary<bit_and>, "a b", "", each},
      {"BitwiseNot", complement, "x", "", each},
      {"BitwiseOr", binary<bit_or>, "a b", "", each},
      {"BitwiseXor", binary<bit_xor>, "a b", "", each},
      {"Equal", binary<eq>, "a b", "", each},
      {"Greater", binary<gt>, "a b", "", each},
      {"GreaterOrEqual", binary<ge>, "a b", "", each},
      {"IsInf", is_infinite, "x", "detect_negative detect_positive", each},
      {"IsNaN", is_nan, "x", "", each},
      {"Less", binary<lt>, "a b", "", each},
      {"LessOrEqual", binary<le>, "a b", "", each},
      {"Not", complement, "x", "", each},
      {"Or", binary<bit_or>, "a b", "", each},
      {"Where", where, "condition yes no", "", each},
      {"Xor", binary<bit_xor>, "a b", "", each},
  };
}

}  // namespace keirin::detail::onnx
