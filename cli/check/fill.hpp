// The fills that drivers choose from.
#pragma once

#include <keirin/check.hpp>

namespace keirin::cli {

Fill always(double value);
/// Values from `low` to `high` in steps of `step`.
Fill between(double low, double high, double step = 1);
/// Multiples of `step` up to `limit` on either side of zero, or the nearest that `type` allows.
Fill around_zero(Type type, double limit, double step = 1);
/// The same, but never nearer to zero than `least`.
Fill away_from_zero(Type type, double least, double limit, double step = 1);
Fill powers_of_two(int lowest_exponent, int highest_exponent);
/// `rare` with this probability, and `usual` otherwise.
Fill mixture(const Fill& rare, double probability, const Fill& usual);

/// The bits of precision, the leading one of a float included and the sign left out.
int digits_of(Type type);

}  // namespace keirin::cli
