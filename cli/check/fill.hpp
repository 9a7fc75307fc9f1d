// What to put in an input.
#pragma once

#include <functional>
#include <keirin/tensor.hpp>

#include "cli/batch/random.hpp"

namespace keirin::cli {

/// One of the two is set. Values are rounded and saturated to the tensor's type.
struct Fill {
  /// Any one element. This is the quick form: only a few thousand are drawn, however large the
  /// tensor.
  std::function<double(Random&)> draw = {};
  /// The element at a logical row-major position.
  std::function<double(std::int64_t)> at = {};
};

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

/// Writes every element, and may write the gaps between them. The same name gives the same values.
void write_fill(const Fill& fill, std::string_view name, const TensorSpec& spec, std::byte* data);

}  // namespace keirin::cli
