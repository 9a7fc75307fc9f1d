// The pointwise functions and their derivatives, in float or in double.
#pragma once

#include <keirin/operation.hpp>
#include <numbers>

#include "engines/cuda/kernels/device/hardware.hpp"

namespace keirin::cuda_plugin::kernels {

/// Minimum and maximum that pass a NaN on, and give the first argument on a tie.
template <class Real>
KEIRIN_DEVICE Real least(Real a, Real b) {
  return b < a || std::isnan(b) ? b : a;
}
template <class Real>
KEIRIN_DEVICE Real most(Real a, Real b) {
  return b > a || std::isnan(b) ? b : a;
}

template <class Real>
struct Curve {
  Function function;
  Form form;
  Type type;  ///< Of the step. Only `ScalarMap` takes any but f32.
  Real alpha;
  Real beta;

  KEIRIN_DEVICE Real rectified(Real x) const { return x < 0 ? (alpha == 0 ? 0 : alpha * x) : x; }
  KEIRIN_DEVICE Real line(Real x) const { return alpha * x + beta; }
  KEIRIN_DEVICE Real clipped(Real x) const { return least(most(x, alpha), beta); }

  /// Whether the function is x times the logistic function of `gate_argument(x)`.
  KEIRIN_DEVICE bool is_gated() const {
    return function == Function::swish || function == Function::gelu_tanh;
  }
  KEIRIN_DEVICE Real gate_argument(Real x) const {
    return x * (function == Function::swish ? alpha : gelu_slope + gelu_cubic * x * x);
  }
  KEIRIN_DEVICE static Real normal_share(Real x) { return (1 + std::erf(x * root_half)) / 2; }

  /// Of any function but `select`.
  KEIRIN_DEVICE Real operator()(Real a, Real b) const {
    if (function >= Function::add) return of_two(a, b);
    if (form == Form::derivative_from_result) return slope_at_result(a);
    const Real core = transcendental(a);
    return form == Form::value ? value(a, core) : slope(a, core);
  }

 private:
  static constexpr Real root_half = std::numbers::sqrt2 / 2;
  static constexpr Real inverse_root_pi = std::numbers::inv_sqrtpi;
  static constexpr Real gelu_slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr Real gelu_cubic = gelu_slope * 0.044715;

  // The long ones of the mathematical library, each compiled once.
  KEIRIN_DEVICE_CALL static Real raised(Real x, Real exponent) { return std::pow(x, exponent); }
  KEIRIN_DEVICE_CALL static Real natural_power(Real x) { return std::exp(x); }
  KEIRIN_DEVICE_CALL static Real ratio(Real a, Real b) { return a / b; }
  KEIRIN_DEVICE static Real gate(Real x) { return ratio(1, 1 + natural_power(-x)); }

  /// The value or the derivative of a circular or hyperbolic function, or of an inverse of one.
  KEIRIN_DEVICE_CALL static Real trigonometric(Function function, bool is_value, Real x) {
    using enum Function;
    if (function == sin) return is_value ? std::sin(x) : std::cos(x);
    if (function == cos) return is_value ? std::cos(x) : -std::sin(x);
    if (function == tan) return is_value ? std::tan(x) : 1 + std::tan(x) * std::tan(x);
    if (function == sinh || function == cosh)
      return (function == sinh) == is_value ? std::sinh(x) : std::cosh(x);
    const Real below = (1 - x) * (1 + x);
    if (function == asin) return is_value ? std::asin(x) : ratio(1, std::sqrt(below));
    if (function == acos) return is_value ? std::acos(x) : ratio(-1, std::sqrt(below));
    if (function == atan) return is_value ? std::atan(x) : ratio(1, 1 + x * x);
    if (function == asinh) return is_value ? std::asinh(x) : ratio(1, std::hypot(Real{1}, x));
    if (function == atanh) return is_value ? std::atanh(x) : ratio(1, below);
    return is_value ? std::acosh(x) : ratio(1, std::sqrt(x - 1) * std::sqrt(x + 1));
  }
  KEIRIN_DEVICE_CALL static Real angle(Real y, Real x) { return std::atan2(y, x); }

  /// The costly part of a function, which its value and its derivative mostly share.
  KEIRIN_DEVICE Real transcendental(Real x) const {
    using enum Function;
    const bool is_value = form == Form::value;
    if (function == soft_relu && !is_value) return gate(alpha * x);
    if (function == soft_relu || function == mish) {
      if (function == soft_relu) x *= alpha;
      x = most<Real>(x, 0) + std::log1p(natural_power(-std::fabs(x)));
    }
    if (function == tanh || function == mish) return std::tanh(x);
    if (function == logistic || is_gated()) return gate(is_gated() ? gate_argument(x) : x);
    if ((function == expm1 || function == elu) && is_value) return std::expm1(x);
    if (function == exp || function == expm1 || function == elu) return natural_power(x);
    if (function == sqrt) return std::sqrt(x);
    if (function == log) return is_value ? std::log(x) : ratio(1, x);
    if (function == log1p) return is_value ? std::log1p(x) : ratio(1, 1 + x);
    if (function == pow) return raised(x, is_value ? beta : beta - 1);
    if (function == gelu_erf) return normal_share(x);
    if (function == erf) return is_value ? std::erf(x) : natural_power(-x * x);
    if (function >= sin && function <= atanh) return trigonometric(function, is_value, x);
    return x;
  }

  KEIRIN_DEVICE Real value(Real x, Real core) const {
    using enum Function;
    if (function == relu) return rectified(x);
    if (function == elu) return x > 0 ? x : alpha * core;
    if (function == square) return x * x;
    if (function == abs) return std::fabs(x);
    if (function == linear) return line(x);
    if (function == pow) return alpha * core;
    if (function == clip || function == clip_open) return clipped(x);
    if (function == soft_relu) return ratio(core, alpha);
    if (is_gated() || function == mish || function == gelu_erf) return x * core;
    if (function == hardsigmoid || function == hardswish)
      return least<Real>(most<Real>(line(x), 0), 1) * (function == hardswish ? x : 1);
    if (function == round) return std::rint(x);
    if (function == trunc) return std::trunc(x);
    return function == floor ? std::floor(x) : core;
  }

  KEIRIN_DEVICE Real slope(Real x, Real core) const {
    using enum Function;
    if (function == elu) return x > 0 ? 1 : alpha * core;
    if (function == square) return 2 * x;
    if (function == abs) return (x > 0) - (x < 0);
    if (function == linear) return alpha;
    if (function == pow) return beta == 0 ? 0 : alpha * beta * core;
    if (function == clip) return alpha < x && x <= beta;
    if (function == swish) return core * (1 + alpha * x * gate(-alpha * x));
    if (function == mish) return core + x * gate(x) * (1 - core * core);
    if (function == gelu_erf)
      return core + x * natural_power(-x * x / 2) * (root_half * inverse_root_pi);
    if (function == gelu_tanh) {
      const Real bend = x * core * (1 - core);  // It is 0 where the square of x would overflow.
      return core + bend * gelu_slope + bend * x * x * (3 * gelu_cubic);
    }
    if (function == hardsigmoid) return 0 < line(x) && line(x) < 1 ? alpha : 0;
    if (function == hardswish) return line(x) <= 0 ? 0 : line(x) >= 1 ? 1 : line(x) + alpha * x;
    if (function == round || function == floor || function == trunc) return 0;
    if (function == erf) return 2 * inverse_root_pi * core;
    return slope_at_result(core);
  }

  KEIRIN_DEVICE Real slope_at_result(Real y) const {
    using enum Function;
    if (function == relu) return y > 0 ? 1 : alpha;
    if (function == elu) return y > 0 ? 1 : y + alpha;
    if (function == tanh) return 1 - y * y;
    if (function == logistic) return y * (1 - y);
    if (function == sqrt) return ratio(1, 2 * y);
    return function == clip_open ? alpha < y && y < beta : y;
  }

  KEIRIN_DEVICE Real of_two(Real a, Real b) const {
    using enum Function;
    if (function == add) return a + b;
    if (function == sub) return a - b;
    if (function == mul) return a * b;
    if (function == div) return ratio(a, b);
    if (function == min) return least(a, b);
    if (function == max) return most(a, b);
    if (function == eq || function == ne) return (a == b) == (function == eq);
    if (function == lt || function == le) return function == lt ? a < b : a <= b;
    if (function == gt || function == ge) return function == gt ? a > b : a >= b;
    if (function == power) return raised(a, b);
    if (function == atan2) return angle(a, b);
    if (function == prelu) return a > 0 ? a : a * b;
    const Real rest = std::fmod(a, b);
    const bool overshoots = rest != 0 && (rest < 0) != (b < 0);
    if (function == fmod) return rest;
    if (function == remainder) {
      return overshoots ? rest + b : rest == 0 ? std::copysign(Real{0}, b) : rest;
    }
    if (function != floor_div) return NAN;
    const auto rounded = [&](Real x) -> Real { return type == f32 ? static_cast<float>(x) : x; };
    const Real quotient = rounded(rounded(ratio(rounded(a - rest), b)) - overshoots);
    if (b == 0 || quotient == 0) return b == 0 ? ratio(a, b) : std::copysign(Real{0}, ratio(a, b));
    return std::floor(quotient) + (quotient - std::floor(quotient) > Real{0.5});
  }
};

}  // namespace keirin::cuda_plugin::kernels
