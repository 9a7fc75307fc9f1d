// The product of the others is put together from its magnitude, its sign, and whether a zero or an
// infinity is among them. The magnitude is the whole product's divided by the factor's, if no order
// of multiplying could leave the type's range. Otherwise it comes from a sum of logarithms, each
// held as two numbers, since in one the whole part would take up to 10 of the bits. Nothing needs a
// wider type, which a GPU's engines do not have.
#include "src/graph/factors.hpp"

#include <cmath>

namespace keirin::detail {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
/// f32 adds up multiples of this exactly, as far as 2^20.
constexpr double coarse_step = 1.0 / 16;

Tensor number(Builder& builder, const Tensor& like, double value) {
  return builder.add_scalar(arithmetic_type(like.type()), value);
}

Tensor magnitude_of(const Tensor& x) { return pointwise({Function::abs}, {x}); }
Tensor is_finite(const Tensor& x) { return pointwise(Function::lt, magnitude_of(x), infinity); }
Tensor times(const Tensor& x, double factor) { return pointwise(Function::mul, x, factor); }

Tensor sign_of(Builder& builder, const Tensor& x) {
  return select(pointwise(Function::lt, x, 0), number(builder, x, -1), number(builder, x, 1));
}

Tensor coarsened(const Tensor& x) {
  return times(pointwise({Function::round}, {times(x, 1 / coarse_step)}), coarse_step);
}

/// x times the square of e^power, where that square alone may be out of range.
Tensor times_exp_twice(const Tensor& x, const Tensor& power) {
  const Tensor root = pointwise({Function::exp}, {power});
  return x * root * root;
}

}  // namespace

Tensor divisors_of(Builder& builder, const Tensor& x) {
  return select(pointwise(Function::ne, x, 0) * is_finite(x), x, sign_of(builder, x));
}

Factors::Factors(Builder& builder, const Tensor& x)
    : type(x.type()),
      // A zero's 1 has the slope 1, so that the others keep their second derivative by it.
      zeros(select(pointwise(Function::gt, magnitude_of(x), 0), number(builder, x, 0),
                   select(is_finite(x), x + number(builder, x, 1), number(builder, x, 1)))),
      signs(sign_of(builder, x) *
            select(is_finite(x), number(builder, x, 1), number(builder, x, 2))),
      sizes(magnitude_of(divisors_of(builder, x))),
      coarse_logs(coarsened(pointwise({Function::log}, {sizes}))),
      fine_logs(pointwise({Function::log}, {times_exp_twice(sizes, times(coarse_logs, -0.5))})),
      log_bounds(magnitude_of(coarse_logs) + magnitude_of(fine_logs)) {}

Tensor product_of_others(Builder& builder, const Factors& factors, const OverGroup& over_group) {
  const Type type = factors.sizes.type();
  const double least_normal = type == f64 ? 0x1p-1022 : 0x1p-126;
  const auto sum_of_others = [&](Tensor Factors::* part) {
    return over_group(ReduceMode::sum, part) - factors.*part;
  };

  const Tensor stays_normal = pointwise(
      Function::lt, over_group(ReduceMode::sum, &Factors::log_bounds), -std::log(2 * least_normal));
  const Tensor whole = select(stays_normal, over_group(ReduceMode::product, &Factors::sizes),
                              builder.add_scalar(type, 1));
  const Tensor fine = sum_of_others(&Factors::fine_logs);
  const Tensor carry = coarsened(fine);
  const Tensor size =
      select(stays_normal, whole / factors.sizes,
             times_exp_twice(pointwise({Function::exp}, {fine - carry}),
                             times(sum_of_others(&Factors::coarse_logs) + carry, 0.5)));

  const Tensor zeros = sum_of_others(&Factors::zeros);
  const Tensor zero_or_one =
      select(pointwise(Function::eq, zeros, 1), pointwise(Function::sub, zeros, 1),
             pointwise(Function::eq, zeros, 0));
  const Tensor signs = over_group(ReduceMode::product, &Factors::signs) / factors.signs;
  // Finite factors do not make a NaN of a zero, whatever they come to.
  const Tensor finite_size = select(zeros, pointwise(Function::min, size, highest_of(type)), size);
  const Tensor signed_size = select(pointwise(Function::gt, magnitude_of(signs), 1),
                                    times(signs, infinity), signs * finite_size);
  return builder.converted(zero_or_one * signed_size, float_type(factors.type));
}

}  // namespace keirin::detail
