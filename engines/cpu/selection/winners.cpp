// A key does not keep the sign of a zero or a NaN's payload, so values are picked from x again.
// They go through a tile in L1 to the epilogue.
#include "engines/cpu/selection/winners.hpp"

#include "engines/cpu/simd/elements.hpp"

namespace keirin::engines {
namespace {

/// The positions, the elements and their floats take at most half of L1.
constexpr std::int64_t tile_elements = 1024;

Anchor anchor_of(const Problem& problem) {
  return {lanes_that_load(problem.anchor_type()), problem.anchor_type()};
}

TensorSpec tile_spec(const Problem& problem) {
  return as_lanes({problem.anchor_type(), {tile_elements}, {1}}, anchor_of(problem).lanes);
}

}  // namespace

Winners::Winners(const Problem& problem, const Dims& lines, int axis, InstructionSet set)
    : k_(problem[Role::result].dims[axis]),
      ranks_are_columns_(k_ > 1 && problem[Role::result].strides[axis] == 1),
      axes_(ranks_are_columns_ ? GridAxes{lines, {axis}} : GridAxes{{axis}, lines}),
      has_values_(problem.kind() == OpKind::top_k),
      indices_(grid_for(problem, Role::indices, problem[Role::result].dims, axes_, set)),
      x_lines_(problem[Role::x], lines),
      x_stride_(problem[Role::x].strides[axis]),
      bits_(bits_of(problem[Role::x].type)),
      tile_(tile_spec(problem), {.rows = {}, .columns = {0}}, set),
      epilogue_(problem, axes_, set, anchor_of(problem)) {}

template <class Key>
void Winners::write(const Arguments& arguments, Range lines, const Key* positions,
                    std::int64_t line_step, std::int64_t rank_step) const {
  const Rect whole = ranks_are_columns_ ? Rect{lines.begin, lines.size(), 0, k_}
                                        : Rect{0, k_, lines.begin, lines.size()};
  const std::int64_t row_step = ranks_are_columns_ ? line_step : rank_step;
  const std::int64_t column_step = ranks_are_columns_ ? rank_step : line_step;
  const std::int64_t width = std::min(whole.columns, tile_elements);
  const std::int64_t height = tile_elements / width;
  alignas(cache_line) std::int64_t tile[tile_elements];
  for (std::int64_t top = 0; top < whole.rows; top += height) {
    for (std::int64_t left = 0; left < whole.columns; left += width) {
      const Rect rect = {whole.row + top, std::min(height, whole.rows - top), whole.column + left,
                         std::min(width, whole.columns - left)};
      const bool in_place = indices_ && indices_->grid.is_block(rect);
      const Block block = in_place ? indices_->grid.block_at(indices_->tensor(arguments), rect)
                                   : Block{reinterpret_cast<float*>(tile), 2 * rect.columns};
      for (std::int64_t row = 0; row < rect.rows; ++row) {
        const Key* const from = positions + (top + row) * row_step + left * column_step;
        auto* const to = reinterpret_cast<std::int64_t*>(block.row(row));
        for (std::int64_t at = 0; at < rect.columns; ++at) to[at] = from[at * column_step];
      }
      if (indices_ && !in_place) indices_->grid.store(indices_->tensor(arguments), rect, block);
      if (has_values_) {
        write_values(arguments, rect, block);
      } else {
        epilogue_.finish(arguments, rect, block);
      }
    }
  }
}

template void Winners::write(const Arguments&, Range, const std::int32_t*, std::int64_t,
                             std::int64_t) const;
template void Winners::write(const Arguments&, Range, const std::int64_t*, std::int64_t,
                             std::int64_t) const;

void Winners::write_values(const Arguments& arguments, const Rect& rect,
                           ConstBlock positions) const {
  std::int64_t starts[most_lines];
  const std::int64_t first_line = ranks_are_columns_ ? rect.row : rect.column;
  for (std::int64_t line = 0; line < (ranks_are_columns_ ? rect.rows : rect.columns); ++line) {
    starts[line] = x_lines_.offset(first_line + line);
  }
  std::int64_t offsets[tile_elements];
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < rect.rows; ++row) {
    const auto* const from = reinterpret_cast<const std::int64_t*>(positions.row(row));
    for (std::int64_t column = 0; column < rect.columns; ++column) {
      offsets[count++] = starts[ranks_are_columns_ ? row : column] + from[column] * x_stride_;
    }
  }
  alignas(cache_line) std::byte picked[tile_elements * sizeof(std::int64_t)];
  pick_elements(bits_, {arguments.get(Role::x)}, std::span(offsets, count), {picked});
  alignas(cache_line) float widened[tile_elements];
  const ConstBlock values = tile_.view(picked, {0, 1, 0, count}, widened);
  epilogue_.finish(arguments, rect, {values.data, rect.columns * tile_.width()});
}

}  // namespace keirin::engines
