// The product of the others is put together from its magnitude, its sign, and whether a zero or an
// infinity is among them. Each factor gives up a power of two, and their exponents add up exactly.
// The product of the others' significands is the whole one divided by the factor's, if no order of
// multiplying could come near the ends of the type's range. Otherwise it comes from a sum of
// logarithms, which are so small that each errs by less than a multiplication would. Nothing needs
// a wider type, which a GPU's engines do not have.
#include "src/graph/factors.hpp"

#include <numbers>

namespace keirin::detail {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
/// f32 adds up multiples of this exactly, as far as 2^16.
constexpr double coarse_step = 1.0 / 256;

Tensor number(Builder& builder, const Tensor& like, double value) {
  return builder.add_scalar(arithmetic_type(like.type()), value);
}

Tensor is_finite(const Tensor& x) { return pointwise(Function::lt, magnitude_of(x), infinity); }
Tensor times(const Tensor& x, double factor) { return pointwise(Function::mul, x, factor); }

/// 2 to this power, and to its negative, are normal numbers.
double widest_exponent(Type type) { return type == f64 ? 1022 : 126; }

/// The reciprocal shows the sign of a zero.
Tensor sign_of(Builder& builder, const Tensor& x) {
  const Tensor one = number(builder, x, 1);
  const Tensor is_negative = pointwise(Function::lt, pointwise({Function::min}, {x, one / x}), 0);
  return select(is_negative, number(builder, x, -1), one);
}

Tensor two_to(Builder& builder, const Tensor& exponent) {
  return pointwise({Function::power}, {number(builder, exponent, 2), exponent});
}

/// Rounded down, and no further from 0 than the exponent of a normal number.
Tensor half_of(const Tensor& exponent) {
  const double limit = widest_exponent(exponent.type());
  return pointwise({Function::clip, -limit, limit},
                   {pointwise({Function::floor}, {times(exponent, 0.5)})});
}

}  // namespace

Tensor divisors_of(Builder& builder, const Tensor& x) {
  return select(pointwise(Function::ne, x, 0) * is_finite(x), x, sign_of(builder, x));
}

Tensor binary_logs(const Tensor& x) {
  return times(pointwise({Function::log}, {magnitude_of(x)}), std::numbers::log2e);
}

PowerOfTwo::PowerOfTwo(Builder& builder, const Tensor& exponent)
    : first_(two_to(builder, half_of(exponent))),
      second_(two_to(builder, half_of(pointwise(Function::add, exponent, 1)))) {}

Split::Split(Builder& builder, const Tensor& x)
    : exponent(nearest_whole(binary_logs(divisors_of(builder, x)))),
      significand(PowerOfTwo(builder, times(exponent, -1)).times(x)) {}

Factors::Factors(Builder& builder, const Tensor& x)
    : Factors(builder, x, Split(builder, magnitude_of(divisors_of(builder, x)))) {}

Factors::Factors(Builder& builder, const Tensor& x, const Split& sizes)
    : type(x.type()),
      // A zero's 1 has a slope, so that the others keep their second derivative by it.
      zeros(select(pointwise(Function::gt, magnitude_of(x), 0), number(builder, x, 0),
                   select(is_finite(x), x * sign_of(builder, x) + number(builder, x, 1),
                          number(builder, x, 1)))),
      signs(sign_of(builder, x) *
            select(is_finite(x), number(builder, x, 1), number(builder, x, 2))),
      exponents(sizes.exponent),
      significands(sizes.significand),
      coarse_logs(
          times(nearest_whole(times(binary_logs(significands), 1 / coarse_step)), coarse_step)),
      fine_logs(binary_logs(significands) - coarse_logs),
      log_bounds(magnitude_of(coarse_logs) + magnitude_of(fine_logs)) {}

Tensor product_of_others(Builder& builder, const Tensor& dy, const Factors& factors,
                         const OverGroup& over_group) {
  const Type type = factors.significands.type();
  const Tensor one = builder.add_scalar(type, 1);
  const auto sum_of_others = [&](Tensor Factors::* part) {
    return over_group(ReduceMode::sum, part) - factors.*part;
  };

  const Tensor stays_near =
      pointwise(Function::lt, over_group(ReduceMode::sum, &Factors::log_bounds),
                0.75 * widest_exponent(type));
  const Tensor whole =
      select(stays_near, over_group(ReduceMode::product, &Factors::significands), one);
  const Tensor coarse = sum_of_others(&Factors::coarse_logs);
  const Tensor fine = sum_of_others(&Factors::fine_logs);
  const Tensor carry = nearest_whole(coarse + fine);
  // dy may bring the product back into range, so its size goes in before the scaling.
  const Split seed(builder, builder.converted(dy, widest_float({type, dy.type()})));
  const Tensor significand = builder.converted(seed.significand, type);
  const Tensor has_size = is_finite(significand);
  const Tensor sign = sign_of(builder, significand);
  const Tensor seed_sign = select(has_size, sign, significand);
  const Tensor seed_size = select(has_size, significand * sign, one);
  const Tensor exponent =
      sum_of_others(&Factors::exponents) + builder.converted(seed.exponent, type);
  const PowerOfTwo scale(builder, select(stays_near, exponent, exponent + carry));
  const Tensor size = scale.times(seed_size * select(stays_near, whole / factors.significands,
                                                     two_to(builder, coarse - carry + fine)));

  const Tensor zeros = sum_of_others(&Factors::zeros);
  const Tensor zero_or_one =
      select(pointwise(Function::eq, zeros, 1), pointwise(Function::sub, zeros, 1),
             pointwise(Function::eq, zeros, 0));
  const Tensor signs = over_group(ReduceMode::product, &Factors::signs) / factors.signs;
  // Finite factors do not make a NaN of a zero, whatever they come to.
  const Tensor finite_size = select(zeros, pointwise(Function::min, size, highest_of(type)), size);
  // This is seed_size * infinity. As a product, it would make every derivative by dy a NaN.
  const Tensor infinite_size =
      select(seed_size, builder.add_scalar(type, infinity),
             builder.add_scalar(type, std::numeric_limits<double>::quiet_NaN()));
  const Tensor signed_size =
      select(pointwise(Function::gt, magnitude_of(signs), 1), signs * infinite_size,
             signs * select(has_size, finite_size, one));
  return builder.converted(zero_or_one * signed_size * seed_sign,
                           widest_float({float_type(factors.type), dy.type()}));
}

}  // namespace keirin::detail
