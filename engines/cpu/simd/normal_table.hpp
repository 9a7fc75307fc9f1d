// The tail of the standard normal distribution as a piecewise polynomial, for targets that look up
// 32 entries in one instruction.
#pragma once

#include <array>

namespace keirin::engines {

/// Piece n is a polynomial in the distance from n * `step`. The last piece is 0.
struct NormalTable {
  static constexpr int pieces = 32;
  static constexpr int degree = 5;
  /// Its multiples are exact, and the last piece starts where the tail is below 1e-12.
  static constexpr float step = 15.0F / 64;

  alignas(64) std::array<std::array<float, pieces>, degree + 1> coefficients;
};

extern const NormalTable normal_table;

}  // namespace keirin::engines
