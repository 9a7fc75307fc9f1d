// A long sum with few results is split, so that several tasks can share it. Each part goes to a
// matrix of its own in the workspace, and they are added in order, whichever threads made them.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/gemm/tile.hpp"
#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines {

/// When to split a sum. It goes by the shape alone, so that the bits do not depend on the threads,
/// and a split that only many threads need is paid for on few as well. So short parts, whose merge
/// costs a few percent, are made only for a few tasks. Beyond those, parts are four times as long.
struct SplitRule {
  std::int64_t short_part = 1;  ///< In terms of the sum.
  std::int64_t few_tasks = 1;
  std::int64_t most_tasks = 1;  ///< This bounds the workspace.

  /// For sums of `length` terms, in a result that makes so many tasks by itself.
  constexpr std::int64_t parts(std::int64_t tasks, std::int64_t length) const {
    return std::max({std::int64_t{1}, std::min(few_tasks / tasks, length / short_part),
                     std::min(most_tasks / tasks, length / (4 * short_part))});
  }
};

struct SplitSums {
  std::size_t offset = 0;  ///< Into the workspace, past the workers' scratch.
  std::int64_t parts = 1;  ///< A sum that is not split takes no room.
  std::int64_t rows = 0;
  std::int64_t pitch = 0;

  /// The size of a workspace that ends with them.
  std::size_t workspace() const {
    return offset + (parts > 1 ? parts * rows * pitch * sizeof(float) : 0);
  }

  Block at(const Context& context, std::int64_t part, std::int64_t row, std::int64_t column) const {
    auto* const first = reinterpret_cast<float*>(context.workspace + offset);
    return {first + (part * rows + row) * pitch + column, pitch};
  }

  /// Adds this rectangle of the other parts to that of the first, which it returns.
  Block add_up(const Context& context, const Rect& rect, const TileKernels& kernels) const {
    const Block total = at(context, 0, rect.row, rect.column);
    for (std::int64_t part = 1; part < parts; ++part) {
      static constexpr std::array<TileStep, 1> add = {{{TileStep::add_residual}}};
      const Block more = at(context, part, rect.row, rect.column);
      kernels.finish(total, {0, rect.rows, 0, rect.columns}, {.steps = add, .residual = more},
                     total);
    }
    return total;
  }

  /// Shares the rows among the threads, which add them up and call `finish(rect, totals, worker)`
  /// for each piece. A piece has at most `most_columns`, and lies within one period of the rows.
  void add_up_all(const Context& context, std::int64_t row_period, std::int64_t columns,
                  std::int64_t most_columns, const TileKernels& kernels, const auto& finish) const {
    constexpr double cycles_per_float = 0.5;  // Most of which other cores wrote.
    const double cycles = cycles_per_float * static_cast<double>(parts * rows * columns);
    for_each_part(context, rows, 1, cycles, [&](Range part, int worker) {
      for_each_run(part, row_period, [&](std::int64_t period, Range run) {
        for_each_piece(run, tile_rows, 1, [&](Range piece) {
          for (std::int64_t column = 0; column < columns; column += most_columns) {
            const Rect rect{period * row_period + piece.begin, piece.size(), column,
                            std::min(most_columns, columns - column)};
            finish(rect, add_up(context, rect, kernels), worker);
          }
        });
      });
    });
  }
};

}  // namespace keirin::engines
