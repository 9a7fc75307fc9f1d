// Keys' cubic convolution kernel with the coefficient a, in factors so that its zeros are exact.
#pragma once

#include <cmath>

namespace keirin::engines::definitions {

inline double cubic(double distance, double a) {
  const double t = std::abs(distance);
  if (t <= 1) return (t - 1) * ((a + 2) * t * t - t - 1);
  return t < 2 ? a * (t - 1) * (t - 2) * (t - 2) : 0;
}

/// Its derivative.
inline double cubic_slope(double distance, double a) {
  const double t = std::abs(distance);
  const double sign = distance < 0 ? -1 : 1;
  if (t <= 1) return sign * t * (3 * (a + 2) * t - 2 * (a + 3));
  return t < 2 ? sign * a * (t - 2) * (3 * t - 4) : 0;
}

}  // namespace keirin::engines::definitions
