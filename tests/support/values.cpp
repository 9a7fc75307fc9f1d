#include "tests/support/values.hpp"

#include <cmath>

namespace keirin::test {

Values listed(std::vector<double> values) {
  return [values = std::move(values)](std::int64_t position) { return values.at(position); };
}

Values all_equal(double value) {
  return [value](std::int64_t /*position*/) { return value; };
}

Values uniform(double low, double high, std::uint64_t seed) {
  return [=](std::int64_t position) {
    std::uint64_t bits = (seed << 32) + seed + position + 1;
    for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 29)) * 0x9e3779b97f4a7c15;
    return low + (high - low) * 0x1p-53 * static_cast<double>(bits >> 11);
  };
}

Values whole_numbers(double low, double high, std::uint64_t seed) {
  return [values = uniform(low, high, seed)](std::int64_t at) { return std::round(values(at)); };
}

double rounded_to(Type type, double value) {
  std::uint64_t element = 0;
  write_element(type, &element, 0, value);
  return read_element(type, &element, 0);
}

bool is_same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

}  // namespace keirin::test
