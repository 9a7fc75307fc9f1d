// Every Function in every Form, on vectors of f32. Include it after <hwy/foreach_target.h>.
// No function here has a last resort, so one that lacks its line does not compile.
#if defined(KEIRIN_FORMULAS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_FORMULAS_INL_H
#undef KEIRIN_FORMULAS_INL_H
#else
#define KEIRIN_FORMULAS_INL_H
#endif

#include <keirin/operation.hpp>

#include "engines/cpu/simd/trigonometry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

using Mask = hn::Mask<decltype(floats)>;

HWY_INLINE Vector one_if(Mask condition) { return hn::IfThenElseZero(condition, splat(1)); }

HWY_INLINE Vector clip(Vector x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

HWY_INLINE Vector linear(Vector x, float factor, float offset) {
  return hn::MulAdd(x, splat(factor), splat(offset));
}

/// gelu_tanh(x) is x * logistic(x * (first + third * x^2)).
inline constexpr float gelu_first = 1.5957691216F;
inline constexpr float gelu_third = 1.5957691216F * 0.044715F;

/// x / (1 + e^exponent), which takes a quarter fewer instructions than x times a logistic. At the
/// bound, the power of two in the exponential is infinite.
HWY_INLINE Vector gated(Vector x, Vector exponent) {
  return x / (math::exp_no_overflow(at_most(exponent, splat(89))) + splat(1));
}

/// tanh(softplus(x)), as a ratio of polynomials in e^x. It is 1 long before they overflow.
HWY_INLINE Vector mish_gate(Vector x) {
  const Vector e = math::exp_no_overflow(at_most(x, splat(20)));
  const Vector numerator = e * (e + splat(2));
  return numerator / (numerator + splat(2));
}

/// The derivative of a gated function is a sum that cancels where `factor * x` is at `root`. Within
/// an eighth of it, a polynomial in the distance takes over, and keeps the relative error small.
HWY_INLINE Vector near_root(Vector x, float factor, double root, Vector sum, auto... coefficients) {
  const float rounded = static_cast<float>(root);
  const Vector distance = linear(x, factor, -rounded) - splat(static_cast<float>(root - rounded));
  return hn::IfThenElse(hn::Abs(distance) < splat(0.125F),
                        distance * math::polynomial(distance, coefficients...), sum);
}

template <Function function>
HWY_INLINE Vector value(Vector x, [[maybe_unused]] float alpha, [[maybe_unused]] float beta) {
  [[maybe_unused]] const Vector zero = splat(0);
  if constexpr (function == Function::relu) {
    return alpha == 0 ? at_least(x, zero) : hn::IfThenElse(x < zero, x * splat(alpha), x);
  }
  if constexpr (function == Function::elu) {
    return hn::IfThenElse(x > zero, x, splat(alpha) * math::expm1_no_overflow(at_most(x, zero)));
  }
  if constexpr (function == Function::tanh) return math::tanh(x);
  if constexpr (function == Function::logistic) return math::logistic(x);
  if constexpr (function == Function::exp) return math::exp(x);
  if constexpr (function == Function::sqrt) return hn::Sqrt(x);
  if constexpr (function == Function::log) return math::log(x);
  if constexpr (function == Function::expm1) return math::expm1(x);
  if constexpr (function == Function::log1p) return math::log1p(x);
  if constexpr (function == Function::square) return x * x;
  if constexpr (function == Function::abs) return hn::Abs(x);
  if constexpr (function == Function::linear) return linear(x, alpha, beta);
  if constexpr (function == Function::pow) return splat(alpha) * math::pow(x, beta);
  if constexpr (function == Function::clip || function == Function::clip_open) {
    return clip(x, alpha, beta);
  }
  if constexpr (function == Function::soft_relu) {
    const Vector scaled = x * splat(alpha);
    return hn::IfThenElse(scaled > splat(20), x, math::softplus(scaled) / splat(alpha));
  }
  if constexpr (function == Function::swish) return gated(x, x * splat(-alpha));
  if constexpr (function == Function::mish) return x * mish_gate(x);
  if constexpr (function == Function::gelu_erf) return x * math::normal_cdf(x);
  if constexpr (function == Function::gelu_tanh) {
    return gated(x, x * linear(x * x, -gelu_third, -gelu_first));
  }
  if constexpr (function == Function::hardsigmoid) return clip(linear(x, alpha, beta), 0, 1);
  if constexpr (function == Function::hardswish) return x * clip(linear(x, alpha, beta), 0, 1);
  if constexpr (function == Function::round) return with_sign_of(x, hn::Round(x));
  if constexpr (function == Function::floor) return with_sign_of(x, hn::Floor(x));
  if constexpr (function == Function::trunc) return with_sign_of(x, hn::Trunc(x));
  if constexpr (function == Function::sin) return math::sine_and_cosine(x).sine;
  if constexpr (function == Function::cos) return math::sine_and_cosine(x).cosine;
  if constexpr (function == Function::tan) return math::tan(x);
  if constexpr (function == Function::asin) return math::asin(x);
  if constexpr (function == Function::acos) return math::acos(x);
  if constexpr (function == Function::atan) return math::atan2(x, splat(1));
  if constexpr (function == Function::sinh) return math::sinh(x);
  if constexpr (function == Function::cosh) return math::cosh(x);
  if constexpr (function == Function::asinh) return math::asinh(x);
  if constexpr (function == Function::acosh) return math::acosh(x);
  if constexpr (function == Function::atanh) return math::atanh(x);
  if constexpr (function == Function::erf) return math::erf(x);
}

template <Function function>
// NOLINTNEXTLINE(readability-function-size): a line or two for each function.
HWY_INLINE Vector derivative([[maybe_unused]] Vector x, [[maybe_unused]] float alpha,
                             [[maybe_unused]] float beta) {
  [[maybe_unused]] const Vector zero = splat(0);
  [[maybe_unused]] const Vector one = splat(1);
  if constexpr (function == Function::relu) return hn::IfThenElse(x > zero, one, splat(alpha));
  if constexpr (function == Function::elu) {
    return hn::IfThenElse(x > zero, one, splat(alpha) * math::exp_no_overflow(at_most(x, zero)));
  }
  if constexpr (function == Function::tanh) return splat(4) * math::logistic_slope(x + x);
  if constexpr (function == Function::logistic) return math::logistic_slope(x);
  if constexpr (function == Function::exp) return math::exp(x);
  if constexpr (function == Function::sqrt) return splat(0.5F) / hn::Sqrt(x);
  if constexpr (function == Function::log) return one / x;
  if constexpr (function == Function::expm1) return math::exp(x);
  if constexpr (function == Function::log1p) return one / (one + x);
  if constexpr (function == Function::square) return x + x;
  if constexpr (function == Function::abs) return one_if(x > zero) - one_if(x < zero);
  if constexpr (function == Function::linear) return splat(alpha);
  if constexpr (function == Function::pow) {
    return beta == 0 ? zero : splat(alpha * beta) * math::pow(x, beta - 1);
  }
  if constexpr (function == Function::clip) {
    return one_if(hn::And(x > splat(alpha), x <= splat(beta)));
  }
  if constexpr (function == Function::clip_open) {
    return one_if(hn::And(x > splat(alpha), x < splat(beta)));
  }
  if constexpr (function == Function::soft_relu) return math::logistic(x * splat(alpha));
  if constexpr (function == Function::swish) {
    const Vector scaled = x * splat(alpha);
    const Vector sum = hn::MulAdd(scaled, math::logistic_slope(scaled), math::logistic(scaled));
    return near_root(x, alpha, -1.27846454276107, sum, 0.217811912F, 0.146648809F, 0.0187717583F,
                     -0.0152232721F);
  }
  if constexpr (function == Function::mish) {
    const Vector e = math::exp_no_overflow(at_most(x, splat(20)));
    const Vector denominator = hn::MulAdd(e, e + splat(2), splat(2));
    const Vector slope = splat(4) * e * (e + one) / denominator / denominator;
    const Vector sum = hn::MulAdd(x, hn::IfThenElseZero(x < splat(20), slope), mish_gate(x));
    return near_root(x, 1, -1.1924312145155, sum, 0.266948402F, 0.20473142F, 0.0416608416F,
                     -0.0203304403F);
  }
  if constexpr (function == Function::gelu_erf) {
    const Vector density = splat(0.39894228F) * math::exp_no_overflow(x * x * splat(-0.5F));
    const Vector sum = hn::MulAdd(x, density, math::normal_cdf(x));
    return near_root(x, 1, -0.751791524693564, sum, 0.431494445F, 0.388284445F, -0.0184294526F,
                     -0.113711111F);
  }
  if constexpr (function == Function::gelu_tanh) {
    // The slope is 0 long before this bound, and must not meet an infinite square.
    const Vector square = at_most(x * x, splat(1e4F));
    const Vector inner = x * linear(square, gelu_third, gelu_first);
    const Vector sum =
        hn::MulAdd(x * math::logistic_slope(inner), linear(square, 3 * gelu_third, gelu_first),
                   math::logistic(inner));
    return near_root(x, 1, -0.752461422071016, sum, 0.43040061F, 0.387517899F, -0.0160413478F,
                     -0.113644063F);
  }
  if constexpr (function == Function::hardsigmoid) {
    const Vector gate = linear(x, alpha, beta);
    return hn::IfThenElseZero(hn::And(gate > zero, gate < one), splat(alpha));
  }
  if constexpr (function == Function::hardswish) {
    const Vector gate = linear(x, alpha, beta);
    return hn::IfThenElse(gate >= one, one,
                          hn::IfThenZeroElse(gate <= zero, linear(x, 2 * alpha, beta)));
  }
  if constexpr (function == Function::sin) return value<Function::cos>(x, alpha, beta);
  if constexpr (function == Function::cos) return hn::Neg(value<Function::sin>(x, alpha, beta));
  if constexpr (function == Function::tan) return hn::MulAdd(math::tan(x), math::tan(x), one);
  if constexpr (function == Function::asin) return one / hn::Sqrt(math::one_minus_square(x));
  if constexpr (function == Function::acos) return splat(-1) / hn::Sqrt(math::one_minus_square(x));
  if constexpr (function == Function::atan) return one / hn::MulAdd(x, x, one);
  if constexpr (function == Function::sinh) return math::cosh(x);
  if constexpr (function == Function::cosh) return math::sinh(x);
  if constexpr (function == Function::asinh) return one / math::hypotenuse(x);
  if constexpr (function == Function::acosh) return one / math::leg(x);
  if constexpr (function == Function::atanh) return one / math::one_minus_square(x);
  if constexpr (function == Function::erf) {
    return splat(2 * std::numbers::inv_sqrtpi_v<float>) * math::exp_no_overflow(hn::Neg(x * x));
  }
  if constexpr (function == Function::round || function == Function::floor ||
                function == Function::trunc) {
    return zero;
  }
}

template <Function function>
HWY_INLINE Vector derivative_from_result(Vector y, [[maybe_unused]] float alpha,
                                         [[maybe_unused]] float beta) {
  [[maybe_unused]] const Vector one = splat(1);
  if constexpr (function == Function::elu) {
    return hn::IfThenElse(y > splat(0), one, y + splat(alpha));
  }
  if constexpr (function == Function::tanh) return (one - y) * (one + y);
  if constexpr (function == Function::logistic) return y * (one - y);
  if constexpr (function == Function::exp) return y;
  if constexpr (function == Function::sqrt) return splat(0.5F) / y;
  if constexpr (function == Function::relu) return derivative<Function::relu>(y, alpha, beta);
}

template <Function function, Form form>
HWY_INLINE Vector unary(Vector x, float alpha, float beta) {
  if constexpr (form == Form::value) return value<function>(x, alpha, beta);
  if constexpr (form == Form::derivative) return derivative<function>(x, alpha, beta);
  if constexpr (form == Form::derivative_from_result) {
    return derivative_from_result<function>(x, alpha, beta);
  }
}

template <Function function>
HWY_INLINE Vector binary(Vector a, Vector b) {
  if constexpr (function == Function::add) return a + b;
  if constexpr (function == Function::sub) return a - b;
  if constexpr (function == Function::mul) return a * b;
  if constexpr (function == Function::div) return a / b;
  if constexpr (function == Function::min) return minimum(a, b);
  if constexpr (function == Function::max) return maximum(a, b);
  if constexpr (function == Function::eq) return one_if(a == b);
  if constexpr (function == Function::ne) return one_if(hn::Not(a == b));
  if constexpr (function == Function::lt) return one_if(a < b);
  if constexpr (function == Function::le) return one_if(a <= b);
  if constexpr (function == Function::gt) return one_if(a > b);
  if constexpr (function == Function::ge) return one_if(a >= b);
  if constexpr (function == Function::power) {
    return by_lane([](float base, float exponent) { return std::pow(base, exponent); }, a, b);
  }
  if constexpr (function == Function::atan2) return math::atan2(a, b);
  if constexpr (function == Function::prelu) return hn::IfThenElse(a > splat(0), a, a * b);
  if constexpr (function == Function::floor_div || function == Function::remainder ||
                function == Function::fmod) {
    return by_lane(
        [](float x, float y) { return static_cast<float>(evaluate({function}, f32, x, y)); }, a, b);
  }
}

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
