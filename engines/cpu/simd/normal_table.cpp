// Each piece interpolates the tail at Chebyshev's nodes, which is nearly the minimax polynomial.
#include "engines/cpu/simd/normal_table.hpp"

#include <cmath>
#include <numbers>

namespace keirin::engines {
namespace {

constexpr int terms = NormalTable::degree + 1;

std::array<double, terms> piece_around(double centre) {
  std::array<double, terms> nodes{};
  std::array<double, terms> values{};
  for (int at = 0; at < terms; ++at) {
    nodes[at] = NormalTable::step / 2 * std::cos((at + 0.5) * std::numbers::pi / terms);
    values[at] = std::erfc((centre + nodes[at]) / std::numbers::sqrt2) / 2;
  }
  // Newton's divided differences, and then his form multiplied out.
  for (int order = 1; order < terms; ++order) {
    for (int at = terms - 1; at >= order; --at) {
      values[at] = (values[at] - values[at - 1]) / (nodes[at] - nodes[at - order]);
    }
  }
  for (int node = terms - 2; node >= 0; --node) {
    for (int at = node; at + 1 < terms; ++at) values[at] -= nodes[node] * values[at + 1];
  }
  return values;
}

NormalTable fitted() noexcept {
  NormalTable table{};
  for (int piece = 0; piece + 1 < NormalTable::pieces; ++piece) {
    const std::array<double, terms> polynomial = piece_around(piece * double{NormalTable::step});
    for (int power = 0; power < terms; ++power) {
      table.coefficients[power][piece] = static_cast<float>(polynomial[power]);
    }
  }
  return table;
}

}  // namespace

const NormalTable normal_table = fitted();

}  // namespace keirin::engines
