// Patterns that several rules look for, each in all its spellings.
#pragma once

#include "src/plan/term.hpp"

namespace keirin::detail {

/// Rules follow no more views or steps than this, which keeps their time independent of the graph.
inline constexpr int max_pattern_depth = 8;

/// x * factor + offset.
struct LinearStep {
  Term x;
  double factor = 1;
  double offset = 0;
};

/// A linear formula, or arithmetic with a scalar. Anything else is itself, times 1.
LinearStep linear_step(Term term);
/// The same through all the steps that have no other readers, starting with the term's own.
LinearStep linear_chain(Term term);

/// Coefficients, from the constant one to that of the cube.
using Polynomial = std::array<double, 4>;
std::optional<Polynomial> polynomial_in(Term x, Term term, int depth = max_pattern_depth);
/// Whether the term is this polynomial, as nearly as constants of its type can make it.
bool is_polynomial(Term term, Term x, const Polynomial& wanted);

/// Whether it is a convolution, a transposed one or a matmul.
bool is_contraction(Term term);
/// The contraction under the bias that this term adds, or else the term, if it is one. None if
/// something else reads either.
Term contraction_under_bias(Term term);
/// The axis of a contraction's result that runs over its weights' outputs.
int channel_axis(Term contraction);
/// Whether `values` are constant, and vary only along that axis.
bool is_per_channel(Term values, Term contraction);

/// Stored values, with the scale and zero point that they have, if any.
struct Quantized {
  Term x;
  Term scale = {};
  Term zero_point = {};
};

/// For a view of a dequantised or exactly widened tensor: the same view of what is stored.
Quantized stored_form(Term term);

}  // namespace keirin::detail
