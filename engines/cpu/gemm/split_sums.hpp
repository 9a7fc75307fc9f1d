// A long sum with few results is split, so that several tasks can share it. Each part goes to a
// matrix of its own in the workspace, and they are added in order, whichever threads made them.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cpu/gemm/tile.hpp"

namespace keirin::engines {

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
};

}  // namespace keirin::engines
