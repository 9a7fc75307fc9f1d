#include "engines/cpu/simd/source.hpp"

#include <limits>

#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

/// Scales and zero points that cannot be read where they lie are loaded this many at a time.
constexpr std::int64_t buffer_floats = 2048;
/// Shorter groups would make the pieces too small to repay a call.
constexpr std::int64_t fewest_group_rows = 4;

/// The grid of whichever of two roles belongs to the operand, if the problem has it.
std::optional<SlotGrid> companion(const Problem& problem, int slot, Role of_x, Role of_w,
                                  const GridAxes& axes, InstructionSet set) {
  const Operand& operand = problem.operands[slot];
  if (operand.role != Role::x && operand.role != Role::w) return std::nullopt;
  return grid_for(problem, operand.role == Role::x ? of_x : of_w, operand.spec.dims, axes, set);
}

/// Shortens `count` so that it ends with a group that shares one value, if groups are worth that.
std::int64_t within_group(const Walk& walk, std::int64_t index, std::int64_t count,
                          std::int64_t shortest_group) {
  if (walk.stride() != 0 || walk.run(0) < shortest_group) return count;
  return std::min(count, walk.run(index));
}

constexpr std::array<float, max_lanes> no_zero_points{};

/// Whether one of these integers is beyond those that f32 is sure to have held.
bool may_be_rounded(const Spread& values, const Rect& rect) {
  float largest = 0;
  for (std::int64_t row = 0; row < (values.pitch == 0 ? 1 : rect.rows); ++row) {
    for (std::int64_t column = 0; column < (values.step == 0 ? 1 : rect.columns); ++column) {
      largest = std::max(largest, std::abs(*values.at(row, column)));
    }
  }
  return largest >= 0x1p24F;
}

void subtract_exactly(const SlotGrid& zero_points, const Arguments& arguments, const Rect& rect,
                      Block block) {
  const auto* const integers = static_cast<const std::int32_t*>(zero_points.tensor(arguments));
  for (std::int64_t row = 0; row < rect.rows; ++row) {
    for (std::int64_t column = 0; column < rect.columns; ++column) {
      const double zero = integers[zero_points.grid.offset(rect.row + row, rect.column + column)];
      block.row(row)[column] = static_cast<float>(block.row(row)[column] - zero);
    }
  }
}

}  // namespace

Source::Source(const Problem& problem, int slot, const GridAxes& axes, InstructionSet set,
               Lanes lanes)
    : slot_(slot),
      values_(as_lanes(problem.operands[slot].spec, lanes), axes, set),
      scale_(companion(problem, slot, Role::x_scale, Role::w_scale, axes, set)),
      zero_point_(companion(problem, slot, Role::x_zero_point, Role::w_zero_point, axes, set)),
      dequantize_(dequantize_kernel(zero_point_.has_value(), scale_.has_value(), set)) {}

void Source::load(const Arguments& arguments, const Rect& rect, Block block) const {
  values_.load(arguments.buffers[slot_], rect, block);
  if (!quantized()) return;
  // Within a group, a piece needs only one row or one column of scales.
  const Grid& groups = (scale_ ? scale_ : zero_point_)->grid;
  for (std::int64_t column = 0, width = 0; column < rect.columns; column += width) {
    width = std::min(rect.columns - column, buffer_floats);
    width = within_group(groups.columns(), rect.column + column, width, max_lanes);
    const std::int64_t most_rows = buffer_floats / std::max<std::int64_t>(width, max_lanes);
    for (std::int64_t row = 0, height = 0; row < rect.rows; row += height) {
      height = within_group(groups.rows(), rect.row + row, std::min(rect.rows - row, most_rows),
                            fewest_group_rows);
      dequantize(arguments, {rect.row + row, height, rect.column + column, width},
                 {block.row(row) + column, block.pitch});
    }
  }
}

ConstBlock Source::view(const Arguments& arguments, const Rect& rect, float* buffer) const {
  if (!quantized()) return values_.view(arguments.buffers[slot_], rect, buffer);
  load(arguments, rect, {buffer, rect.columns});
  return {buffer, rect.columns};
}

void Source::dequantize(const Arguments& arguments, const Rect& rect, Block block) const {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  alignas(cache_line) float zero_points[buffer_floats];
  alignas(cache_line) float scales[buffer_floats];
  PassCall call = {
      {Spread{block.data, block.pitch}}, block, rect.rows, rect.columns, -infinity, infinity};
  Spread* next = &call.inputs[1];
  if (zero_point_) {
    *next = zero_point_->grid.spread(zero_point_->tensor(arguments), rect, zero_points);
    if (zero_point_->grid.type() == s32 && is_integer(values_.type()) &&
        may_be_rounded(*next, rect)) {
      subtract_exactly(*zero_point_, arguments, rect, block);
      *next = {no_zero_points.data(), 0, 0};
    }
    ++next;
  }
  if (scale_) *next = scale_->grid.spread(scale_->tensor(arguments), rect, scales);
  dequantize_(call);
}

}  // namespace keirin::engines
