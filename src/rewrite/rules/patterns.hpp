// Patterns that several rules look for, each in all its spellings.
#pragma once

#include "src/rewrite/term.hpp"

namespace keirin::detail {

/// Rules follow no more views or steps than this, which keeps their time independent of the graph.
inline constexpr int max_pattern_depth = 8;

/// x * factor + offset.
struct LinearStep {
  Term x;
  double factor = 1;
  double offset = 0;
};

/// A linear formula, or arithmetic on floats with a scalar, whose constants are of ordinary size.
/// Anything else is itself, times 1. It rounds otherwise than the term does, so it serves only to
/// find an operation that the graph spells out.
LinearStep linear_step(Term term);
/// The same through all the steps that have no other readers, starting with the term's own.
/// Only one of them may have an offset.
LinearStep linear_chain(Term term);

/// Whether a product of a few constants is `wanted`, but for the rounding of this type's
/// arithmetic.
bool is_nearly(double found, double wanted, Type type);

/// Coefficients, from the constant one to that of the cube.
using Polynomial = std::array<double, 4>;
std::optional<Polynomial> polynomial_in(Term x, Term term, int depth = max_pattern_depth);
/// Whether the term is this polynomial, as nearly as constants of its type can make it.
bool is_polynomial(Term term, Term x, const Polynomial& wanted);

/// Whether it is a convolution, a transposed one or a matmul.
bool is_contraction(Term term);

/// Stored values, with the scale and zero point that they have, if any.
struct Quantized {
  Term x;
  Term scale = {};
  Term zero_point = {};
  bool zero_point_fits = false;  ///< As in `Dequantize`.
};

/// For a view of a dequantised or exactly widened tensor: the same view of what is stored.
Quantized stored_form(Term term);

}  // namespace keirin::detail
