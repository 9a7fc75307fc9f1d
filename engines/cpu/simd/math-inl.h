// Elementary functions of vectors. Each is within a few units in the last place unless it says
// otherwise, and takes NaN to NaN. The polynomials are minimax fits, with their coefficients
// rounded to f32 one at a time. Include it after <hwy/foreach_target.h>.
#if defined(KEIRIN_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_MATH_INL_H
#undef KEIRIN_MATH_INL_H
#else
#define KEIRIN_MATH_INL_H
#endif

#include <cmath>
#include <limits>
#include <numbers>

#include "engines/cpu/simd/lanes-inl.h"
#include "engines/cpu/simd/normal_table.hpp"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE::math {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
inline constexpr float ln2 = std::numbers::ln2_v<float>;
inline constexpr float log2e = std::numbers::log2e_v<float>;

/// The coefficients come lowest power first.
template <class... Higher>
HWY_INLINE Vector polynomial(Vector x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

/// The same in x^2, over pairs of coefficients. That rounds a little more, and has half the
/// latency, which is what limits a long polynomial.
template <class... Higher>
HWY_INLINE Vector polynomial_in_pairs(Vector x, float constant, float first, Higher... higher) {
  const Vector pair = polynomial(x, constant, first);
  if constexpr (sizeof...(higher) == 0) {
    return pair;
  } else if constexpr (sizeof...(higher) == 1) {
    return hn::MulAdd(splat(higher...), x * x, pair);
  } else {
    return hn::MulAdd(polynomial_in_pairs(x, higher...), x * x, pair);
  }
}

/// Adding this rounds a float to an integer n, and leaves the exponent of 2^n in its low bits.
inline constexpr float exponent_rounder = 0x1.8p23F + 127;

/// 2^n from n + exponent_rounder, for n up to 127. It is 0 for n = -127.
HWY_INLINE Vector power_of_two(Vector rounded) {
  return hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(ints, rounded)));
}

/// x * 2^n for a whole n within -252..254, with overflow and gradual underflow.
HWY_INLINE Vector times_power_of_two(Vector x, Vector n) {
  const Vector half = hn::MulAdd(n, splat(0.5F), splat(exponent_rounder));
  const Vector rest = n - (half - splat(exponent_rounder)) + splat(exponent_rounder);
  return x * power_of_two(half) * power_of_two(rest);
}

/// x - n ln 2, with ln 2 in two parts of which the first multiplies exactly.
HWY_INLINE Vector minus_ln2_times(Vector x, Vector n) {
  return hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
}

/// e^r - 1 for |r| <= ln(2) / 2.
HWY_INLINE Vector expm1_near_zero(Vector r) {
  const Vector higher =
      polynomial(r, 0.49999997F, 0.166665465F, 0.0416674353F, 0.00836627278F, 0.00138707052F);
  return hn::MulAdd(higher, r * r, r);
}

/// 2^r for |r| <= 1/2.
HWY_INLINE Vector exp2_near_zero(Vector r) {
  return polynomial_in_pairs(r, 1, 0.693147004F, 0.240222469F, 0.0555071123F, 0.00967129413F,
                             0.00132694037F);
}

HWY_INLINE Vector exp(Vector x) {
  x = at_most(at_least(x, splat(-105)), splat(89));
  const Vector n = hn::MulAdd(x, splat(log2e), splat(exponent_rounder)) - splat(exponent_rounder);
  return times_power_of_two(expm1_near_zero(minus_ln2_times(x, n)) + splat(1), n);
}

/// e^x for x <= 88, at half the cost of `exp`: this is the one for softmax. It is exactly 1 at 0,
/// and exactly 0 from -88 down to minus infinity.
HWY_INLINE Vector exp_no_overflow(Vector x) {
  x = at_least(x, splat(-88));
  const Vector rounded = hn::MulAdd(x, splat(log2e), splat(exponent_rounder));
  const Vector n = rounded - splat(exponent_rounder);
  const Vector r = HWY_NATIVE_FMA ? hn::NegMulAdd(n, splat(ln2), x) : minus_ln2_times(x, n);
  return power_of_two(rounded) *
         polynomial(r, 1, 0.999999702F, 0.499991447F, 0.166676477F, 0.0418985337F, 0.00828984287F);
}

/// e^x - 1 for x <= 88.
HWY_INLINE Vector expm1_no_overflow(Vector x) {
  x = at_least(x, splat(-88));
  const Vector rounded = hn::MulAdd(x, splat(log2e), splat(exponent_rounder));
  const Vector r = minus_ln2_times(x, rounded - splat(exponent_rounder));
  const Vector scale = power_of_two(rounded);
  return hn::MulAdd(expm1_near_zero(r), scale, scale - splat(1));
}

HWY_INLINE Vector expm1(Vector x) {
  // The sign is there already, except on a zero.
  return hn::IfThenElse(x > splat(88), exp(x), hn::CopySign(expm1_no_overflow(x), x));
}

/// ln(1 + x) for -1/2 <= x <= 1, as 2 atanh(x / (2 + x)).
HWY_INLINE Vector log1p_near_zero(Vector x) {
  const Vector s = x / (x + splat(2));
  return s * polynomial(s * s, 2, 0.666664124F, 0.400217354F, 0.279986292F, 0.280267F);
}

/// A positive finite number as mantissa * 2^exponent, with the mantissa between 1/sqrt(2) and
/// sqrt(2).
struct Logarithm {
  Vector exponent;
  Vector of_mantissa;
};

HWY_INLINE Logarithm split_log(Vector x) {
  const auto subnormal = x < splat(0x1p-126F);
  const IntVector bits = hn::BitCast(ints, hn::IfThenElse(subnormal, x * splat(0x1p24F), x));
  const IntVector exponent = hn::ShiftRight<23>(bits - hn::BitCast(ints, splat(0.70710678F)));
  const Vector mantissa = hn::BitCast(floats, bits - hn::ShiftLeft<23>(exponent));
  return {hn::ConvertTo(floats, exponent) - hn::IfThenElseZero(subnormal, splat(24)),
          log1p_near_zero(mantissa - splat(1))};
}

HWY_INLINE Vector log(Vector x) {
  const Logarithm parts = split_log(x);
  const Vector regular = hn::MulAdd(parts.exponent, splat(ln2), parts.of_mantissa);
  const Vector not_positive = hn::IfThenElse(x == splat(0), splat(-infinity), splat(not_a_number));
  return hn::IfThenElse(x > splat(0), hn::IfThenElse(x == splat(infinity), x, regular),
                        not_positive);
}

/// Below -1/2 the sum 1 + x is exact, and above 1 its rounding hardly moves the logarithm. A tiny x
/// is its own result: halving it, as the series does, would lose a subnormal's last bit.
HWY_INLINE Vector log1p(Vector x) {
  const Vector near = hn::IfThenElse(hn::Abs(x) < splat(0x1p-24F), x, log1p_near_zero(x));
  return hn::IfThenElse(hn::And(x >= splat(-0.5F), x <= splat(1)), near, log(x + splat(1)));
}

/// x^power for x >= 0 and a finite power that is not 0. The error grows with the power alone,
/// since the large part of the exponent, power * log2(x), is found exactly.
HWY_INLINE Vector pow_of_magnitude(Vector x, float power) {
  const Logarithm parts = split_log(x);
  const Vector leading = hn::And(splat(power), hn::BitCast(floats, hn::Set(ints, ~0xfff)));
  const Vector large = leading * parts.exponent;
  const Vector small =
      hn::MulAdd(splat(power) - leading, parts.exponent, parts.of_mantissa * splat(power * log2e));
  const Vector n = at_most(at_least(large + small, splat(-200)), splat(200)) +
                   splat(exponent_rounder) - splat(exponent_rounder);
  const Vector r = at_most(at_least(large - n + small, splat(-1)), splat(1));
  const Vector regular = times_power_of_two(exp2_near_zero(r), n);
  const auto is_regular = hn::And(x > splat(0), x < splat(infinity));
  return hn::IfThenElse(is_regular, regular, power > 0 ? x : splat(1) / x);
}

/// Small whole powers multiply, so they are exact where the result can be.
HWY_INLINE Vector pow(Vector x, float power) {
  if (std::abs(power) == 0.5F) {
    const Vector root = hn::Sqrt(hn::IfThenElse(x == splat(-infinity), splat(infinity), x));
    return power > 0 ? root : splat(1) / root;
  }
  if (!std::isfinite(power)) {
    const Vector base = std::isnan(power) ? x : hn::Abs(x);
    return hn::IfThenElse(base == splat(1), base, exp((base - splat(1)) * splat(power)));
  }
  constexpr float most_factors = 4;
  const bool whole = std::abs(power) >= 0x1p23F || static_cast<float>(int(power)) == power;
  if (whole && std::abs(power) <= most_factors) {
    Vector product = splat(1);
    for (int factor = std::abs(int(power)); factor > 0; --factor) product *= x;
    return power < 0 ? splat(1) / product : product;
  }
  const Vector magnitude = pow_of_magnitude(hn::Abs(x), power);
  if (!whole) {
    const auto no_root = hn::And(hn::Lt(x, splat(0)), hn::Gt(x, splat(-infinity)));
    return hn::IfThenElse(no_root, splat(not_a_number), magnitude);
  }
  const bool odd = std::abs(power) < 0x1p24F && int(power) % 2 != 0;
  return odd ? hn::CopySignToAbs(magnitude, x) : magnitude;
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector e = expm1_no_overflow(hn::Abs(x) * splat(-2));
  return hn::CopySign(e / (e + splat(2)), x);
}

/// 1 / (1 + e^-x), which is 0 below -88.
HWY_INLINE Vector logistic(Vector x) {
  const Vector e = exp_no_overflow(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < splat(0), e, splat(1)) / (e + splat(1));
}

/// The derivative of `logistic`, without the cancellation in s (1 - s).
HWY_INLINE Vector logistic_slope(Vector x) {
  const Vector e = exp_no_overflow(hn::Neg(hn::Abs(x)));
  return e / ((e + splat(1)) * (e + splat(1)));
}

/// ln(1 + e^x)
HWY_INLINE Vector softplus(Vector x) {
  return at_least(x, splat(0)) + log1p_near_zero(exp_no_overflow(hn::Neg(hn::Abs(x))));
}

/// The polynomial is ln(1 - erf(a)) / a.
HWY_INLINE Vector erf(Vector x) {
  const Vector a = at_most(hn::Abs(x), splat(4));
  const Vector slope =
      polynomial_in_pairs(a, -1.12837923F, -0.636615157F, -0.10282924F, 0.0193799306F,
                          -0.000309212861F, -0.00116146449F, 0.000343519583F, -3.48207395e-05F);
  return hn::CopySign(expm1_no_overflow(a * slope), x);
}

#if HWY_TARGET == HWY_AVX3
/// The standard normal distribution's tail beyond |x|, in half the instructions of the form below.
HWY_INLINE Vector normal_tail(Vector x) {
  constexpr float step = NormalTable::step;
  const Vector a = at_most(hn::Abs(x), splat((NormalTable::pieces - 1) * step));
  const Vector rounded = hn::MulAdd(a, splat(1 / step), splat(0x1.8p23F));
  const Vector distance = hn::NegMulAdd(rounded - splat(0x1.8p23F), splat(step), a);
  const auto piece = hn::IndicesFromVec(
      floats, hn::BitCast(ints, rounded) & hn::Set(ints, NormalTable::pieces - 1));
  const auto coefficient = [&](int power) KEIRIN_VECTOR_LAMBDA {
    const float* const row = normal_table.coefficients[power].data();
    return hn::TwoTablesLookupLanes(hn::Load(floats, row), hn::Load(floats, row + lanes), piece);
  };
  Vector tail = coefficient(NormalTable::degree);
  HWY_UNROLL(5)
  for (int power = NormalTable::degree - 1; power >= 0; --power) {
    tail = hn::MulAdd(tail, distance, coefficient(power));
  }
  return tail;
}
#else
/// The standard normal distribution's tail beyond |x|. The polynomial is its binary logarithm.
HWY_INLINE Vector normal_tail(Vector x) {
  constexpr float end_of_tail = 11.227F;  // There the polynomial is -127, so the tail is 0.
  const Vector a = at_most(hn::Abs(x), splat(end_of_tail));
  const Vector exponent = polynomial_in_pairs(
      a, -1, -1.15110588F, -0.459204376F, -0.0524933115F, 0.0070232423F, -6.01557986e-05F,
      -0.000252371072F, 6.91519817e-05F, -9.83614791e-06F, 7.65928689e-07F, -2.5737652e-08F);
  const Vector rounded = exponent + splat(exponent_rounder);
  return power_of_two(rounded) * exp2_near_zero(exponent - (rounded - splat(exponent_rounder)));
}
#endif

/// The standard normal distribution function. It has no division and no cancellation: the error is
/// below 3e-6 of the result, or of 1e-6 if that is more.
HWY_INLINE Vector normal_cdf(Vector x) {
  const Vector tail = normal_tail(x);
  return hn::IfNegativeThenElse(x, tail, splat(1) - tail);
}

}  // namespace keirin::engines::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
