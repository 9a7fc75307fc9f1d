#include "cli/check/fill.hpp"

#include <cmath>

namespace keirin::cli {

Fill always(double value) {
  return {[=](double /*uniform*/) { return value; }};
}

Fill between(double low, double high, double step) {
  const double count = std::trunc((high - low) / step) + 1;
  return {[=](double uniform) { return low + step * std::trunc(uniform * count); }};
}

Fill around_zero(Type type, double limit, double step) {
  const double low = std::max(-limit, lowest_of(type));
  return between(low, std::min(low + 2 * limit, highest_of(type)), is_integer(type) ? 1 : step);
}

Fill away_from_zero(Type type, double least, double limit, double step) {
  return mixture(between(-limit, -least, step), lowest_of(type) < 0 ? 0.5 : 0,
                 between(least, limit, step));
}

Fill powers_of_two(int lowest_exponent, int highest_exponent) {
  const Fill exponents = between(lowest_exponent, highest_exponent);
  return {[=](double uniform) { return std::exp2(exponents.draw(uniform)); }};
}

/// Each of the two stretches its part of the random number's range to the whole.
Fill mixture(const Fill& rare, double probability, const Fill& usual) {
  if (probability >= 1) return rare;
  return {[=](double uniform) {
    if (uniform < probability) return rare.draw(uniform / probability);
    return usual.draw((uniform - probability) / (1 - probability));
  }};
}

int digits_of(Type type) {
  return 1 + (is_integer(type) ? std::ilogb(highest_of(type)) : -std::ilogb(epsilon_of(type)));
}

}  // namespace keirin::cli
