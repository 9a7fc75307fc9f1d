// For the gradients of products, which take each factor out of the whole again.
#pragma once

#include <functional>

#include "src/graph/builder.hpp"

namespace keirin::detail {

/// The factors, with a sign in the place of each zero, infinity and NaN, which cannot be divided
/// out again.
Tensor divisors_of(Builder& builder, const Tensor& x);

/// The logarithms to base 2 of the magnitudes.
Tensor binary_logs(const Tensor& x);

inline Tensor magnitude_of(const Tensor& x) { return pointwise({Function::abs}, {x}); }
inline Tensor nearest_whole(const Tensor& x) { return pointwise({Function::round}, {x}); }

/// 2 to a whole power, which may be out of range, as two factors that are not.
class PowerOfTwo {
 public:
  PowerOfTwo(Builder& builder, const Tensor& exponent);

  /// Exact wherever the result is a normal number.
  Tensor times(const Tensor& x) const { return x * first_ * second_; }

 private:
  Tensor first_;
  Tensor second_;
};

/// x as significand * 2^exponent, exactly. A zero, an infinity or a NaN is its own significand, and
/// any other is within a factor of about 1.4 of 1 or -1.
struct Split {
  Split(Builder& builder, const Tensor& x);

  Tensor exponent;
  Tensor significand;
};

/// Factors, in parts that can be added up or multiplied over a group without loss. A NaN counts as
/// both a zero and an infinity.
struct Factors {
  Factors(Builder& builder, const Tensor& x);

  Type type;            ///< Of the factors. The parts are f32 or f64.
  Tensor zeros;         ///< 1 for a zero, and otherwise 0.
  Tensor signs;         ///< 1 or -1, doubled for an infinity.
  Tensor exponents;     ///< Of the divisors.
  Tensor significands;  ///< Of the divisors' magnitudes.
  Tensor coarse_logs;   ///< The significands' binary logarithms, rounded so that sums are exact.
  Tensor fine_logs;     ///< What that rounding left out.
  Tensor log_bounds;    ///< No less than the magnitudes of the logarithms.

 private:
  Factors(Builder& builder, const Tensor& x, const Split& sizes);
};

/// Gives the sum or the product of a part over each factor's group, itself included.
using OverGroup = std::function<Tensor(ReduceMode mode, Tensor Factors::* part)>;

/// For each factor, dy times the product of the others in its group. It is right wherever the type
/// holds it, even if the whole product, or a part of it, overflows or underflows.
Tensor product_of_others(Builder& builder, const Tensor& dy, const Factors& factors,
                         const OverGroup& over_group);

}  // namespace keirin::detail
