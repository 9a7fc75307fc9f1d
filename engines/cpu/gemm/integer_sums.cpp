#include "engines/cpu/gemm/integer_sums.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>

namespace keirin::engines {
namespace {

/// What a byte less a zero point of s32 is planned to reach. Two such factors just fill a block.
constexpr double planned_reach = 1023;

bool has_s32(const Problem& problem, Role zero_point) {
  return problem.has(zero_point) && problem[zero_point].type == s32;
}

/// The most that a factor less its zero point can be, either way.
double reach_of(const Problem& problem, Role factor, Role zero_point) {
  const Type type = problem[factor].type;
  if (!problem.has(zero_point)) return std::max(-lowest_of(type), highest_of(type));
  if (has_s32(problem, zero_point)) return planned_reach;
  const Type shift = problem[zero_point].type;
  return std::max(highest_of(type) - lowest_of(shift), highest_of(shift) - lowest_of(type));
}

}  // namespace

IntegerSums::IntegerSums(const Problem& problem, std::int64_t terms) {
  const double product = reach_of(problem, Role::x, Role::x_zero_point) *
                         reach_of(problem, Role::w, Role::w_zero_point);
  outgrow_s32_ = problem.anchor_type() != s32 && terms * product > highest_of(s32);
  const std::int64_t held = outgrow_s32_ ? block_terms : std::max<std::int64_t>(terms, 1);
  const double room = highest_of(s32) / (held * product);
  has_wide_zero_point_ =
      has_s32(problem, Role::x_zero_point) || has_s32(problem, Role::w_zero_point);
  const bool is_shared =
      has_s32(problem, Role::x_zero_point) && has_s32(problem, Role::w_zero_point);
  const double reach = planned_reach * (is_shared ? std::sqrt(room) : room);
  largest_zero_point_ = static_cast<std::int64_t>(std::min<double>(reach, INT16_MAX)) - UINT8_MAX;
}

void IntegerSums::check_zero_points(const Arguments& arguments) const {
  for (std::size_t slot = 0; slot < arguments.operands.size(); ++slot) {
    const auto& [role, spec, access] = arguments.operands[slot];
    const bool is_zero_point = role == Role::x_zero_point || role == Role::w_zero_point;
    if (!is_zero_point || spec.type != s32 || arguments.buffers[slot] == nullptr) continue;
    const auto* const values = static_cast<const std::int32_t*>(arguments.buffers[slot]);
    for (std::int64_t position = 0, count = spec.elements(); position < count; ++position) {
      const std::int64_t value = values[spec.offset_of(position)];
      if (std::abs(value) <= largest_zero_point_) continue;
      throw Error(
          ErrorCode::invalid_argument,
          fmt::format("{} is {}, but this product of 8-bit integers needs one within {} of 0",
                      name_of(role), value, largest_zero_point_));
    }
  }
}

void add_to_totals(ConstBlock sums, std::int64_t rows, std::int64_t columns, std::int64_t* totals) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      totals[row * sums.pitch + column] += std::bit_cast<std::int32_t>(sums.row(row)[column]);
    }
  }
}

void take_totals(const std::int64_t* totals, std::int64_t rows, std::int64_t columns, Type type,
                 Block sums) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      write_element(type, sums.row(row), column, totals[row * sums.pitch + column]);
    }
  }
}

}  // namespace keirin::engines
