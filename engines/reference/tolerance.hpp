// Arithmetic in double that also tracks how far the same arithmetic in f32 could stray.
#pragma once

#include <cmath>
#include <keirin/problem.hpp>
#include <limits>

namespace keirin::engines::definitions {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
/// The most that one rounding to f32 changes a value, relative to it.
inline constexpr double roundoff = 0x1p-24;
/// Of an arithmetic step. It leaves room for another form of it, such as a reciprocal.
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
  }

  /// The sum of the terms' absolute values.
  double magnitude() const { return across(magnitudes_); }

  /// No partial sum exceeds the magnitude, and roundings fall either way, so their effect grows
  /// with the root of their number. The worst case, n roundings one way, would hide a wrong term.
  Expected total() const {
    const double error = arithmetic_error + 2 * roundoff * std::sqrt(static_cast<double>(terms_));
    return rounded(across(values_), inherited_ + error * magnitude(), 0);
  }

  Expected mean() const { return total() / Expected{static_cast<double>(terms_)}; }

 private:
  static constexpr int lanes = 4;
  using Lanes = std::array<double, lanes>;

  static double across(const Lanes& sums) { return (sums[0] + sums[1]) + (sums[2] + sums[3]); }

  Lanes values_ = {};
  Lanes magnitudes_ = {};
  double inherited_ = 0;
  std::int64_t terms_ = 0;
};

}  // namespace keirin::engines::definitions
