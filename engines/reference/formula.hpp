// The pointwise functions and their derivatives.
#pragma once

#include <keirin/operation.hpp>

namespace keirin::engines::definitions {

/// A function's arguments. It ignores those that it does not have.
using Point = std::array<double, 3>;

double evaluate(const Formula& formula, const Point& point);

/// The error that a good f32 implementation adds to `value`. Where its terms cancel, as in
/// 1 + tanh(x), that error is relative to the terms.
double own_error(const Formula& formula, double x, double value);

}  // namespace keirin::engines::definitions
