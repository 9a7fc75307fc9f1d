// What the reference adds to `evaluate`: a step's error in f32, and its value in integers.
#pragma once

#include <keirin/operation.hpp>

namespace keirin::engines::definitions {

/// Whether the result must be the exact one, rounded once.
bool is_correctly_rounded(const Formula& formula);

/// The error that a good f32 implementation adds to `value`. Where its terms cancel, as in
/// 1 + tanh(x), that error is relative to the terms.
double own_error(const Formula& formula, double x, double value);

/// Keeps the low bits that the type has.
std::int64_t wrapped(std::uint64_t bits, Type type);

/// A step of an integer type, on values of that type.
std::int64_t evaluate_integers(Function function, Type type, std::int64_t a, std::int64_t b,
                               std::int64_t c);

}  // namespace keirin::engines::definitions
