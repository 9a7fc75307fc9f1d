// Every Function in every Form, on vectors. Include it after <hwy/foreach_target.h>.
#if defined(KEIRIN_FORMULAS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_FORMULAS_INL_H
#undef KEIRIN_FORMULAS_INL_H
#else
#define KEIRIN_FORMULAS_INL_H
#endif

#include <keirin/operation.hpp>

#include "engines/cpu/simd/math-inl.h"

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

/// For functions that networks apply to few elements, but to arguments of any size.
HWY_INLINE Vector by_lane(auto function, auto... arguments) {
  float results[lanes];
  for (int lane = 0; lane < lanes; ++lane) {
    results[lane] = function(hn::ExtractLane(arguments, lane)...);
  }
  return hn::LoadU(floats, results);
}

/// gelu_tanh(x) is x * logistic(x * (first + third * x^2)).
inline constexpr float gelu_first = 1.5957691216F;
inline constexpr float gelu_third = 1.5957691216F * 0.044715F;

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
HWY_INLINE Vector value(Vector x, float alpha, float beta) {
  const Vector zero = splat(0);
  switch (function) {
    case Function::relu:
      return alpha == 0 ? at_least(x, zero) : hn::IfThenElse(x > zero, x, x * splat(alpha));
    case Function::elu:
      return hn::IfThenElse(x > zero, x, splat(alpha) * math::expm1_no_overflow(at_most(x, zero)));
    case Function::tanh:
      return math::tanh(x);
    case Function::logistic:
      return math::logistic(x);
    case Function::exp:
      return math::exp(x);
    case Function::sqrt:
      return hn::Sqrt(x);
    case Function::log:
      return math::log(x);
    case Function::square:
      return x * x;
    case Function::abs:
      return hn::Abs(x);
    case Function::linear:
      return linear(x, alpha, beta);
    case Function::pow:
      return splat(alpha) * math::pow(x, beta);
    case Function::clip:
    case Function::clip_open:
      return clip(x, alpha, beta);
    case Function::soft_relu: {
      const Vector scaled = x * splat(alpha);
      return hn::IfThenElse(scaled > splat(20), x, math::softplus(scaled) / splat(alpha));
    }
    case Function::swish:
      return x * math::logistic(x * splat(alpha));
    case Function::mish:
      return x * mish_gate(x);
    case Function::gelu_erf:
      return x * math::normal_cdf(x);
    case Function::gelu_tanh:
      return x * math::logistic(x * linear(x * x, gelu_third, gelu_first));
    case Function::hardsigmoid:
      return clip(linear(x, alpha, beta), 0, 1);
    case Function::hardswish:
      return x * clip(linear(x, alpha, beta), 0, 1);
    case Function::round:
      return hn::Round(x);
    case Function::floor:
      return hn::Floor(x);
    case Function::sin:
      return by_lane([](float angle) { return std::sin(angle); }, x);
    case Function::cos:
      return by_lane([](float angle) { return std::cos(angle); }, x);
    default:  // erf
      return math::erf(x);
  }
}

template <Function function>
HWY_INLINE Vector derivative(Vector x, float alpha, float beta) {
  const Vector zero = splat(0);
  const Vector one = splat(1);
  switch (function) {
    case Function::relu:
      return hn::IfThenElse(x > zero, one, splat(alpha));
    case Function::elu:
      return hn::IfThenElse(x > zero, one, splat(alpha) * math::exp_no_overflow(at_most(x, zero)));
    case Function::tanh:
      return splat(4) * math::logistic_slope(x + x);
    case Function::logistic:
      return math::logistic_slope(x);
    case Function::exp:
      return math::exp(x);
    case Function::sqrt:
      return splat(0.5F) / hn::Sqrt(x);
    case Function::log:
      return one / x;
    case Function::square:
      return x + x;
    case Function::abs:
      return one_if(x > zero) - one_if(x < zero);
    case Function::linear:
      return splat(alpha);
    case Function::pow:
      return beta == 0 ? zero : splat(alpha * beta) * math::pow(x, beta - 1);
    case Function::clip:
      return one_if(hn::And(x > splat(alpha), x <= splat(beta)));
    case Function::clip_open:
      return one_if(hn::And(x > splat(alpha), x < splat(beta)));
    case Function::soft_relu:
      return math::logistic(x * splat(alpha));
    case Function::swish: {
      const Vector scaled = x * splat(alpha);
      const Vector sum = hn::MulAdd(scaled, math::logistic_slope(scaled), math::logistic(scaled));
      return near_root(x, alpha, -1.27846454276107, sum, 0.217811912F, 0.146648809F, 0.0187717583F,
                       -0.0152232721F);
    }
    case Function::mish: {
      const Vector e = math::exp_no_overflow(at_most(x, splat(20)));
      const Vector denominator = hn::MulAdd(e, e + splat(2), splat(2));
      const Vector slope = splat(4) * e * (e + one) / denominator / denominator;
      const Vector sum = hn::MulAdd(x, hn::IfThenElseZero(x < splat(20), slope), mish_gate(x));
      return near_root(x, 1, -1.1924312145155, sum, 0.266948402F, 0.20473142F, 0.0416608416F,
                       -0.0203304403F);
    }
    case Function::gelu_erf: {
      const Vector density = splat(0.39894228F) * math::exp_no_overflow(x * x * splat(-0.5F));
      const Vector sum = hn::MulAdd(x, density, math::normal_cdf(x));
      return near_root(x, 1, -0.751791524693564, sum, 0.431494445F, 0.388284445F, -0.0184294526F,
                       -0.113711111F);
    }
    case Function::gelu_tanh: {
      // The slope is 0 long before this bound, and must not meet an infinite square.
      const Vector square = at_most(x * x, splat(1e4F));
      const Vector inner = x * linear(square, gelu_third, gelu_first);
      const Vector sum =
          hn::MulAdd(x * math::logistic_slope(inner), linear(square, 3 * gelu_third, gelu_first),
                     math::logistic(inner));
      return near_root(x, 1, -0.752461422071016, sum, 0.43040061F, 0.387517899F, -0.0160413478F,
                       -0.113644063F);
    }
    case Function::hardsigmoid: {
      const Vector gate = linear(x, alpha, beta);
      return hn::IfThenElseZero(hn::And(gate > zero, gate < one), splat(alpha));
    }
    case Function::hardswish: {
      const Vector gate = linear(x, alpha, beta);
      return hn::IfThenElse(gate >= one, one,
                            hn::IfThenZeroElse(gate <= zero, linear(x, 2 * alpha, beta)));
    }
    case Function::sin:
      return value<Function::cos>(x, alpha, beta);
    case Function::cos:
      return hn::Neg(value<Function::sin>(x, alpha, beta));
    case Function::erf:
      return splat(2 * std::numbers::inv_sqrtpi_v<float>) * math::exp_no_overflow(hn::Neg(x * x));
    default:  // round and floor
      return zero;
  }
}

template <Function function>
HWY_INLINE Vector derivative_from_result(Vector y, float alpha, float beta) {
  const Vector one = splat(1);
  switch (function) {
    case Function::elu:
      return hn::IfThenElse(y > splat(0), one, y + splat(alpha));
    case Function::tanh:
      return (one - y) * (one + y);
    case Function::logistic:
      return y * (one - y);
    case Function::exp:
      return y;
    case Function::sqrt:
      return splat(0.5F) / y;
    default:  // relu
      return derivative<Function::relu>(y, alpha, beta);
  }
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
  switch (function) {
    case Function::add:
      return a + b;
    case Function::sub:
      return a - b;
    case Function::mul:
      return a * b;
    case Function::div:
      return a / b;
    case Function::min:
      return minimum(a, b);
    case Function::max:
      return maximum(a, b);
    case Function::eq:
      return one_if(a == b);
    case Function::ne:
      return one_if(hn::Not(a == b));
    case Function::lt:
      return one_if(a < b);
    case Function::le:
      return one_if(a <= b);
    case Function::gt:
      return one_if(a > b);
    case Function::ge:
      return one_if(a >= b);
    case Function::power:
      return by_lane([](float base, float exponent) { return std::pow(base, exponent); }, a, b);
    default:  // prelu
      return hn::IfThenElse(a > splat(0), a, a * b);
  }
}

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
