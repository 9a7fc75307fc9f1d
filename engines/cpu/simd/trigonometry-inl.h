// The circular and hyperbolic functions of vectors and their inverses, with the accuracy and the
// method of math-inl.h. Include it after <hwy/foreach_target.h>.
#if defined(KEIRIN_TRIGONOMETRY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_TRIGONOMETRY_INL_H
#undef KEIRIN_TRIGONOMETRY_INL_H
#else
#define KEIRIN_TRIGONOMETRY_INL_H
#endif

#include "engines/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE::math {

inline constexpr float pi = std::numbers::pi_v<float>;

struct Circle {
  Vector sine;
  Vector cosine;
};

/// x - n pi / 2. It is taken in doubles, with a first part of pi / 2 that multiplies exactly,
/// because nearly all the bits of x may cancel.
HWY_INLINE Vector minus_quarter_turns(Vector x, Vector n) {
  constexpr hn::ScalableTag<double> doubles;
  constexpr hn::Half<hn::ScalableTag<float>> half;
  const auto rest = [&](auto angle, auto turns) KEIRIN_VECTOR_LAMBDA {
    angle = hn::NegMulAdd(turns, hn::Set(doubles, 0x1.921fb544p0), angle);
    return hn::DemoteTo(half, hn::NegMulAdd(turns, hn::Set(doubles, 0x1.0b4611a626331p-34), angle));
  };
  return hn::Combine(floats, rest(hn::PromoteUpperTo(doubles, x), hn::PromoteUpperTo(doubles, n)),
                     rest(hn::PromoteLowerTo(doubles, x), hn::PromoteLowerTo(doubles, n)));
}

/// Below this, the quarter turns in an angle are found to within 0.54, as the polynomials need.
inline constexpr float largest_reduced_angle = 0x1p19F;

HWY_INLINE Circle sine_and_cosine(Vector x) {
  const Vector rounded = hn::MulAdd(x, splat(2 / pi), splat(0x1.8p23F));
  const Vector r = minus_quarter_turns(x, rounded - splat(0x1.8p23F));
  const Vector square = r * r;
  const Vector sine = hn::CopySign(
      hn::MulAdd(r * square, polynomial(square, -0.166666463F, 0.00833166484F, -0.000194521184F),
                 r),
      r);
  const Vector cosine =
      polynomial(square, 1, -0.5F, 0.0416666307F, -0.00138866343F, 2.43605682e-05F);
  // The low bits of `rounded` count the quarter turns, each of which swaps the two and negates one.
  const IntVector turns = hn::BitCast(ints, rounded);
  const auto swaps = hn::RebindMask(floats, hn::TestBit(turns, hn::Set(ints, 1)));
  const auto sign = [](IntVector count) KEIRIN_VECTOR_LAMBDA {
    return hn::And(hn::BitCast(floats, hn::ShiftLeft<30>(count)), splat(-0.0F));
  };
  Circle circle{hn::Xor(hn::IfThenElse(swaps, cosine, sine), sign(turns)),
                hn::Xor(hn::IfThenElse(swaps, sine, cosine), sign(turns + hn::Set(ints, 1)))};
  const auto is_huge = hn::Abs(x) > splat(largest_reduced_angle);
  if (hn::AllFalse(floats, is_huge)) return circle;
  return {
      hn::IfThenElse(is_huge, by_lane([](float angle) { return std::sin(angle); }, x), circle.sine),
      hn::IfThenElse(is_huge, by_lane([](float angle) { return std::cos(angle); }, x),
                     circle.cosine)};
}

HWY_INLINE Vector tan(Vector x) {
  const Circle circle = sine_and_cosine(x);
  return circle.sine / circle.cosine;
}

/// The angle in the first octant, mirrored into that of the point (x, y).
HWY_INLINE Vector atan2(Vector y, Vector x) {
  const Vector across = hn::Abs(x);
  const Vector up = hn::Abs(y);
  const auto is_steep = up > across;
  const Vector ratio = hn::IfThenElse(is_steep, across, up) / hn::IfThenElse(is_steep, up, across);
  // Two zeros lie on the axis, and two infinities on the diagonal.
  const Vector slope =
      hn::IfThenElse(up == across, hn::IfThenZeroElse(up == splat(0), splat(1)), ratio);
  const Vector square = slope * slope;
  const Vector higher = polynomial(square, -0.333331674F, 0.199941471F, -0.142142847F, 0.106792226F,
                                   -0.0758115426F, 0.0435600914F, -0.0165850837F, 0.00297553698F);
  Vector angle = hn::MulAdd(slope * square, higher, slope);
  angle = hn::IfThenElse(is_steep, splat(pi / 2) - angle, angle);
  return hn::CopySign(hn::IfNegativeThenElse(x, splat(pi) - angle, angle), y);
}

/// 1 - x^2, without its cancellation near 1.
HWY_INLINE Vector one_minus_square(Vector x) { return (splat(1) - x) * (splat(1) + x); }

HWY_INLINE Vector asin(Vector x) { return atan2(x, hn::Sqrt(one_minus_square(x))); }
HWY_INLINE Vector acos(Vector x) { return atan2(hn::Sqrt(one_minus_square(x)), x); }

/// From this size on, the lesser term of a hyperbolic function or of its inverse is rounded away.
inline constexpr float large_exponent = 20;
inline constexpr float large_power = 0x1p14F;

/// e^|x| / 2, which is finite a little longer than e^|x| is.
HWY_INLINE Vector half_exp(Vector x) {
  const Vector root = exp(hn::Abs(x) * splat(0.5F));
  return root * splat(0.5F) * root;
}

HWY_INLINE Vector sinh(Vector x) {
  const Vector e = expm1_no_overflow(at_most(hn::Abs(x), splat(large_exponent)));
  const Vector small = (e + e / (e + splat(1))) * splat(0.5F);
  return hn::CopySign(hn::IfThenElse(hn::Abs(x) > splat(large_exponent), half_exp(x), small), x);
}

HWY_INLINE Vector cosh(Vector x) {
  const Vector half = half_exp(x);
  return half + splat(0.25F) / half;
}

/// ln(1 + small), or ln(2 x) where x is large.
HWY_INLINE Vector log1p_or_of_twice(Vector small, Vector x) {
  const auto is_large = x > splat(large_power);
  return log1p(hn::IfThenElse(is_large, x - splat(1), small)) +
         hn::IfThenElseZero(is_large, splat(ln2));
}

/// sqrt(1 + x^2), which does not overflow.
HWY_INLINE Vector hypotenuse(Vector x) {
  return hn::IfThenElse(hn::Abs(x) > splat(large_power), hn::Abs(x),
                        hn::Sqrt(hn::MulAdd(x, x, splat(1))));
}

HWY_INLINE Vector asinh(Vector x) {
  const Vector a = hn::Abs(x);
  return hn::CopySign(log1p_or_of_twice(a + a * a / (hypotenuse(a) + splat(1)), a), x);
}

/// sqrt(x^2 - 1), which is NaN for a negative x too.
HWY_INLINE Vector leg(Vector x) { return hn::Sqrt(x - splat(1)) * hn::Sqrt(x + splat(1)); }

HWY_INLINE Vector acosh(Vector x) { return log1p_or_of_twice(x - splat(1) + leg(x), x); }

HWY_INLINE Vector atanh(Vector x) {
  const Vector a = hn::Abs(x);
  return hn::CopySign(log1p((a + a) / (splat(1) - a)) * splat(0.5F), x);
}

}  // namespace keirin::engines::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
