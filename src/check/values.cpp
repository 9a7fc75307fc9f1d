// The data that candidates are checked on.
#include <cmath>
#include <numbers>
#include <random>

#include "src/check/elements.hpp"
#include "src/graph/definition.hpp"

namespace keirin {
namespace {

using detail::ValidValues;

/// Fits every integer type, and keeps quantised results short of saturation.
constexpr double largest_integer = 7;

ValidValues ordinary_values(Type type) {
  if (!is_integer(type)) return {-1, 1};
  return {std::max(-largest_integer, lowest_of(type)), largest_integer};
}

/// Unless the result is of bytes and has no scale to keep it short of saturation.
bool has_trained_weights(const Problem& problem) {
  return problem.has(Role::w) && problem[Role::w].type == s8 &&
         (problem.has(Role::w_scale) ? !is_integer(problem[Role::w_scale].type)
                                     : bits_of(problem[Role::result].type) >= 32);
}

ValidValues values_of(const Problem& problem, const Operand& operand) {
  const Role role = operand.role;
  const bool whole = is_integer(operand.spec.type);
  if (role == Role::x_zero_point || role == Role::w_zero_point) return {0, 3};
  if (role == Role::w_scale && has_trained_weights(problem)) return {0x1p-7, 0x1p-5};
  if (role == Role::x_scale || role == Role::w_scale)
    return whole ? ValidValues{1, 2} : ValidValues{0.0625, 0.25};
  if (role == Role::extra)
    return whole ? ValidValues{1, 3} : ValidValues{0.5, 1.5};  // It may be a divisor.
  const auto own_values = detail::definition_of(problem.operation).valid_values;
  const std::optional<ValidValues> own = own_values ? own_values(problem, role) : std::nullopt;
  return own.value_or(ordinary_values(operand.spec.type));
}

Fill fill_with(Type type, const ValidValues& values) {
  if (values.at) {
    return {.at = [at = values.at](std::int64_t position) {
      std::minstd_rand random(position + 1);
      random.discard(2);  // The first numbers from neighbouring seeds are alike.
      return at(position, random());
    }};
  }
  if (type == boolean) return {[](double uniform) { return uniform < 0.75; }};
  return {[=](double uniform) { return std::lerp(values.low, values.high, uniform); }};
}

}  // namespace

Fill detail::ordinary_fill(Type type) { return fill_with(type, ordinary_values(type)); }

Fill valid_fill(const Problem& problem, int slot) {
  if (slot < 0 || slot >= std::ssize(problem.operands) ||
      problem.operands[slot].access == Access::written) {
    fail("valid_fill: the problem has no input in slot {}", slot);
  }
  const Operand& operand = problem.operands[slot];
  if (operand.role == Role::w && has_trained_weights(problem)) return trained_weights();
  return fill_with(operand.spec.type, values_of(problem, operand));
}

/// A logistic distribution, whose tails are as heavy as trained weights'. About one in a thousand
/// reaches the end of the range, as the largest of each channel does.
Fill trained_weights() {
  return {[](double uniform) {
    const double scale = trained_weights_spread * std::numbers::sqrt3 / std::numbers::pi;
    return std::round(std::clamp(scale * std::log(uniform / (1 - uniform)), -127.0, 127.0));
  }};
}

}  // namespace keirin
