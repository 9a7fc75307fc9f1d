// The part of the epilogue that is done in registers, for any kernel that holds a tile of sums.
#if defined(KEIRIN_GEMM_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_GEMM_FINISH_INL_H
#undef KEIRIN_GEMM_FINISH_INL_H
#else
#define KEIRIN_GEMM_FINISH_INL_H
#endif

#include "engines/cpu/gemm/tile.hpp"
#include "engines/cpu/simd/unroll-inl.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare.
// clang-format off
/// A statement for each row `r` and vector `v` of a tile of Height by Width, unrolled.
#define KEIRIN_FOR_TILE(r, v)                    \
  KEIRIN_UNROLL for (int r = 0; r < Height; ++r) \
    KEIRIN_UNROLL for (int v = 0; v < Width; ++v)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

/// The addresses of a tile's vectors, asked for in order, from one register.
template <class Float>
class RowWalk {
 public:
  HWY_INLINE RowWalk(BlockOf<Float> block, std::int64_t row, std::int64_t column)
      : row_(opaque(block.row(row) + column)), pitch_(block.pitch) {}

  HWY_INLINE Float* at(int row, int vector) {
    if (row > 0 && vector == 0) row_ = opaque(row_ + pitch_);
    return row_ + vector * lanes;
  }

 private:
  Float* row_;
  std::int64_t pitch_;
};

/// Applies the epilogue to the tile at this row and column of `result`, and stores it. The
/// last vector of each row goes through `last`.
template <int Height, int Width, class Access>
HWY_INLINE void finish_tile(Vector (&values)[Height][Width], const TileEpilogue& epilogue,
                            std::int64_t row, std::int64_t column, Block result, Access last) {
  for (int step = 0; step < epilogue.column_steps; ++step) {
    const float* const from = epilogue.column_values.row(step) + column;
    if ((epilogue.multiplying_steps >> step & 1) != 0) {
      KEIRIN_FOR_TILE (r, v) values[r][v] *= hn::LoadU(floats, from + v * lanes);
    } else {
      KEIRIN_FOR_TILE (r, v) values[r][v] += hn::LoadU(floats, from + v * lanes);
    }
  }
  if (const ConstBlock residual = epilogue.residual; residual.data) {
    RowWalk<const float> from(residual, row, column);
    KEIRIN_FOR_TILE (r, v) {
      values[r][v] += v + 1 < Width ? Whole{}.load(from.at(r, v)) : last.load(from.at(r, v));
    }
  }
  if (epilogue.clamps) {
    const Vector low = splat(epilogue.low);
    const Vector high = splat(epilogue.high);
    KEIRIN_FOR_TILE (r, v) values[r][v] = at_most(at_least(values[r][v], low), high);
  }
  RowWalk<float> to(result, row, column);
  if (Width * lanes * 4 % 64 == 0 && epilogue.streams) {
    KEIRIN_FOR_TILE (r, v) hn::Stream(values[r][v], floats, to.at(r, v));
    return;
  }
  KEIRIN_FOR_TILE (r, v) {
    v + 1 < Width ? Whole{}.store(values[r][v], to.at(r, v))
                  : last.store(values[r][v], to.at(r, v));
  }
}

/// `TileKernels::finish`.
void finish_block(ConstBlock sums, std::int64_t rows, std::int64_t columns,
                  const TileEpilogue& epilogue, Block result);

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
