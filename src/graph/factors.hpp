// For the gradients of products, which take each factor out of the whole again.
#pragma once

#include <functional>

#include "src/graph/builder.hpp"

namespace keirin::detail {

/// The factors, with a sign in the place of each zero, infinity and NaN, which cannot be divided
/// out again.
Tensor divisors_of(Builder& builder, const Tensor& x);

/// Factors, in parts that can be added up or multiplied over a group without loss. A NaN counts as
/// both a zero and an infinity.
struct Factors {
  Factors(Builder& builder, const Tensor& x);

  Type type;           ///< Of the factors. The parts are f32 or f64.
  Tensor zeros;        ///< 1 for a zero, and otherwise 0.
  Tensor signs;        ///< 1 or -1, doubled for an infinity.
  Tensor sizes;        ///< The magnitudes of the divisors.
  Tensor coarse_logs;  ///< Their logarithms, rounded so that sums are exact.
  Tensor fine_logs;    ///< What that rounding left out.
  Tensor log_bounds;   ///< No less than the magnitudes of the logarithms.
};

/// Gives the sum or the product of a part over each factor's group, itself included.
using OverGroup = std::function<Tensor(ReduceMode mode, Tensor Factors::* part)>;

/// For each factor, the product of the others in its group. It is right wherever the type holds it,
/// even if the whole product, or a part of it, overflows or underflows.
Tensor product_of_others(Builder& builder, const Factors& factors, const OverGroup& over_group);

}  // namespace keirin::detail
