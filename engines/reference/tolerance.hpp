// Arithmetic in double that also tracks how far the same arithmetic in f32 could stray.
#pragma once

#include <cmath>
#include <functional>
#include <keirin/problem.hpp>
#include <limits>

namespace keirin::engines::definitions {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
/// The most that one rounding to f32 changes a value, relative to it.
inline constexpr double roundoff = 0x1p-24;
/// Of a piece of arithmetic inside an operation, which may take another form, such as a reciprocal.
inline constexpr double arithmetic_error = 4 * roundoff;
/// Of a polynomial that stands in for exp, log and the like.
inline constexpr double approximation_error = 16 * roundoff;
/// Anything smaller may be flushed to zero.
inline constexpr double underflow = std::numeric_limits<float>::min();

/// The result of a step whose arguments' errors move it by `inherited`.
inline Expected rounded(double value, double inherited = 0, double error = arithmetic_error) {
  if (!std::isfinite(value)) return {value, 0};
  return {value, inherited + error * std::abs(value) + underflow};
}

inline Expected operator+(const Expected& a, const Expected& b) {
  return rounded(a.value + b.value, a.tolerance + b.tolerance);
}

inline Expected operator-(const Expected& a, const Expected& b) {
  return rounded(a.value - b.value, a.tolerance + b.tolerance);
}

inline Expected operator*(const Expected& a, const Expected& b) {
  return rounded(a.value * b.value,
                 a.tolerance * (std::abs(b.value) + b.tolerance) + b.tolerance * std::abs(a.value));
}

inline Expected operator/(const Expected& a, const Expected& b) {
  const double quotient = a.value / b.value;
  return rounded(quotient, (a.tolerance + std::abs(quotient) * b.tolerance) / std::abs(b.value));
}

inline Expected exp(const Expected& x) {
  const double value = std::exp(x.value);
  // Below the underflow nothing is left to be wrong about, however vague a huge argument is.
  return rounded(value, value < underflow ? 0 : value * x.tolerance, approximation_error);
}

inline Expected log(const Expected& x) {
  return rounded(std::log(x.value), x.tolerance / x.value, approximation_error);
}

/// Minimum and maximum that propagate NaN.
inline double lesser(double a, double b) { return a < b || std::isnan(a) ? a : b; }
inline double greater(double a, double b) { return a > b || std::isnan(a) ? a : b; }

/// A sum that may be taken in any order.
class Sum {
 public:
  void add(const Expected& term) {
    values_[0] += term.value;
    magnitudes_[0] += std::abs(term.value);
    inherited_ += term.tolerance;
    ++terms_;
    count_repeat(term.value);
  }

  /// Adds a[i] * b[i]. Nearly all of the engine's time goes here, hence the separate lanes.
  void add_products(const double* a, const double* b, std::int64_t count) {
    Lanes values = values_;
    Lanes magnitudes = magnitudes_;
    const auto add_product = [&](int lane, std::int64_t position) {
      const double product = a[position] * b[position];
      values[lane] += product;
      magnitudes[lane] += std::abs(product);
    };
    std::int64_t done = 0;
    for (; done + lanes <= count; done += lanes) {
#pragma GCC unroll 4
      for (int lane = 0; lane < lanes; ++lane) add_product(lane, done + lane);
    }
    for (; done < count; ++done) add_product(0, done);
    values_ = values;
    magnitudes_ = magnitudes;
    terms_ += count;
    if (count > few_terms && (is_constant(a, count) || is_constant(b, count))) {
      count_repeats(a, b, count);
    }
  }

  /// The sum of the terms' absolute values.
  double magnitude() const { return across(magnitudes_); }

  /// No partial sum exceeds the magnitude, and roundings fall either way, so their effect grows
  /// with the root of their number. The worst case, n roundings one way, would hide a wrong term.
  /// But equal terms do round one way, for as long as the partial sum keeps its exponent. So each
  /// pair of them counts too, by as much as gives n equal terms their worst case of n / 2.
  Expected total() const {
    const double error = arithmetic_error + 2 * roundoff * std::sqrt(terms_ + equal_pairs_ / 8);
    return rounded(across(values_), inherited_ + error * magnitude(), 0);
  }

  Expected mean() const { return total() / Expected{static_cast<double>(terms_)}; }

 private:
  /// Up to this many, the worst case is within the usual bound.
  static constexpr int few_terms = 28;
  static constexpr int lanes = 4;
  using Lanes = std::array<double, lanes>;

  static double across(const Lanes& sums) { return (sums[0] + sums[1]) + (sums[2] + sums[3]); }

  static bool is_constant(const double* values, std::int64_t count) {
    return std::adjacent_find(values, values + count, std::not_equal_to()) == values + count;
  }

  /// Sees the equal terms that come in a row. Adding zero is exact.
  void count_repeat(double term) {
    repeats_ = term == last_term_ && term != 0 ? repeats_ + 1 : 0;
    equal_pairs_ += repeats_;
    last_term_ = term;
  }

  /// With one factor constant, as when it is broadcast, the terms repeat wherever the other does.
  void count_repeats(const double* a, const double* b, std::int64_t count) {
    std::vector<double> terms(count);
    std::transform(a, a + count, b, terms.begin(), std::multiplies());
    std::erase_if(terms, [](double term) { return term == 0 || std::isnan(term); });
    std::ranges::sort(terms);
    for (const double term : terms) count_repeat(term);
  }

  Lanes values_ = {};
  Lanes magnitudes_ = {};
  double inherited_ = 0;
  std::int64_t terms_ = 0;
  double last_term_ = 0;
  double repeats_ = 0;
  double equal_pairs_ = 0;
};

}  // namespace keirin::engines::definitions
