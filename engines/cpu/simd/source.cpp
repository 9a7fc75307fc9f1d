#include "engines/cpu/simd/source.hpp"

#include <limits>

namespace keirin::engines {
namespace {

/// Scales and zero points that cannot be read where they lie are loaded this many at a time.
constexpr std::int64_t buffer_floats = 2048;

/// The grid of whichever of two roles belongs to `role`, if the problem has it.
std::optional<Grid> grid_of(const Problem& problem, Role role, Role for_x, Role for_w,
                            const GridAxes& axes, InstructionSet set) {
  const int slot = role == Role::x   ? problem.slot(for_x)
                   : role == Role::w ? problem.slot(for_w)
                                     : -1;
  if (slot < 0) return std::nullopt;
  return Grid(problem.operands[slot].spec, problem[role].dims, axes, set);
}

/// Shortens `count` so that it ends with a group that shares one value, if groups are worth that.
std::int64_t within_group(const Walk& walk, std::int64_t index, std::int64_t count,
                          std::int64_t shortest_group) {
  if (walk.stride() != 0 || walk.run(0) < shortest_group) return count;
  return std::min(count, walk.run(index));
}

}  // namespace

Source::Source(const Problem& problem, Role role, const GridAxes& axes, InstructionSet set)
    : role_(role),
      values_(problem[role], axes, set),
      scale_(grid_of(problem, role, Role::x_scale, Role::w_scale, axes, set)),
      zero_point_(grid_of(problem, role, Role::x_zero_point, Role::w_zero_point, axes, set)),
      dequantize_(dequantize_kernel(zero_point_.has_value(), scale_.has_value(), set)) {}

void Source::load(const Arguments& arguments, const Rect& rect, Block block) const {
  values_.load(arguments.get(role_), rect, block);
  if (!quantized()) return;
  // Within a group, a piece needs only one row or one column of scales.
  const Grid& groups = scale_ ? *scale_ : *zero_point_;
  for (std::int64_t column = 0, width = 0; column < rect.columns; column += width) {
    width = std::min(rect.columns - column, buffer_floats);
    width = within_group(groups.columns(), rect.column + column, width, max_lanes);
    const std::int64_t most_rows = buffer_floats / std::max<std::int64_t>(width, max_lanes);
    for (std::int64_t row = 0, height = 0; row < rect.rows; row += height) {
      height = within_group(groups.rows(), rect.row + row, std::min(rect.rows - row, most_rows), 4);
      dequantize(arguments, {rect.row + row, height, rect.column + column, width},
                 {block.row(row) + column, block.pitch});
    }
  }
}

void Source::dequantize(const Arguments& arguments, const Rect& rect, Block block) const {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  alignas(64) float zero_points[buffer_floats];
  alignas(64) float scales[buffer_floats];
  PassCall call = {
      {Spread{block.data, block.pitch}}, block, rect.rows, rect.columns, -infinity, infinity};
  Spread* next = &call.inputs[1];
  if (zero_point_) {
    const Role role = role_ == Role::x ? Role::x_zero_point : Role::w_zero_point;
    *next++ = zero_point_->spread(arguments.get(role), rect, zero_points);
  }
  if (scale_) {
    const Role role = role_ == Role::x ? Role::x_scale : Role::w_scale;
    *next = scale_->spread(arguments.get(role), rect, scales);
  }
  dequantize_(call);
}

}  // namespace keirin::engines
