// Each dot product is one vector of sums, whose lanes are added at the end. So its bits do not
// depend on the tile that it falls in.
#include "engines/cpu/matmul/dot_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/matmul/dot_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/cpu/simd/codecs-inl.h"
#include "engines/cpu/simd/unroll-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// 12 sums, 3 vectors of the left factor and one of the right fill 16 registers.
constexpr int tallest_tile = 3;
/// The memory would idle while later rows reuse the same columns. So each of the first two tiles
/// fetches this many of the next columns.
constexpr int fetched_columns = dot_tile_columns / 2;

template <class Codec, int Height, int Width>
void tile(const LineProducts& products, std::int64_t row, std::int64_t column,
          std::int64_t upcoming_column) {
  using Code = typename Codec::Code;
  const auto line = [&](std::int64_t index) {
    return opaque(static_cast<const Code*>(products.right) + index * products.right_pitch);
  };
  const float* left[Height];
  const Code* right[Width];
  const Code* const upcoming[fetched_columns] = {line(upcoming_column), line(upcoming_column + 1)};
  Vector sums[Height * Width];
  KEIRIN_UNROLL
  for (int r = 0; r < Height; ++r) left[r] = opaque(products.left.row(row + r));
  KEIRIN_UNROLL
  for (int c = 0; c < Width; ++c) right[c] = line(column + c);
  KEIRIN_UNROLL
  for (Vector& sum : sums) sum = splat(0);

  for_each_vector(products.depth, [&](std::int64_t at, auto access) KEIRIN_VECTOR_LAMBDA {
    Vector factors[Height];
    KEIRIN_UNROLL
    for (int r = 0; r < Height; ++r) factors[r] = access.load(left[r] + at);
    KEIRIN_UNROLL
    for (int c = 0; c < Width; ++c) {
      if (Height > 1 && c < fetched_columns) __builtin_prefetch(upcoming[c] + at, 0, 2);
      const Vector terms =
          Codec::decode(std::is_same_v<decltype(access), Whole>
                            ? hn::LoadU(CodeTag<Code>(), right[c] + at)
                            : hn::LoadN(CodeTag<Code>(), right[c] + at, products.depth - at));
      KEIRIN_UNROLL
      for (int r = 0; r < Height; ++r) {
        Vector& sum = sums[r * Width + c];
        // With one row nothing is shared, and the load may as well be part of the multiplication.
        sum =
            Height == 1 ? hn::MulAdd(factors[r], terms, sum) : add_product(sum, factors[r], terms);
      }
    }
  });
  KEIRIN_UNROLL
  for (int index = 0; index < Height * Width; ++index) {
    products.sums.row(row + index / Width)[column + index % Width] +=
        hn::ReduceSum(floats, sums[index]);
  }
}

template <class Codec, int Width>
HWY_INLINE void all_rows(const LineProducts& products, std::int64_t column) {
  static constexpr std::array tiles = {tile<Codec, 1, Width>, tile<Codec, 2, Width>,
                                       tile<Codec, 3, Width>};
  static_assert(tiles.size() == tallest_tile);
  for (std::int64_t row = 0, index = 0, height = 0; row < products.rows; row += height, ++index) {
    const std::int64_t rest = products.rows - row;
    // A last tile of one row would have too few sums for the multiplier's latency.
    height = rest == tallest_tile + 1 ? 2 : std::min<std::int64_t>(rest, tallest_tile);
    const bool fetches = index * fetched_columns < Width;
    tiles[height - 1](products, row, column,
                      fetches ? column + Width + index * fetched_columns : column);
  }
}

template <class Codec>
void add_dots(const LineProducts& products) {
  std::int64_t column = 0;
  for (; column + dot_tile_columns <= products.columns; column += dot_tile_columns) {
    all_rows<Codec, dot_tile_columns>(products, column);
  }
  for (; column < products.columns; ++column) all_rows<Codec, 1>(products, column);
}

DotKernel dot_kernel_for(Type type) {
  if (type == f32) return add_dots<F32Codec>;
  if (type == bf16) return add_dots<Bf16Codec>;
  return type == f16 ? add_dots<F16Codec> : nullptr;
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

DotKernel dot_kernel(Type type, InstructionSet set) {
  return KEIRIN_DISPATCH(set, dot_kernel_for)(type);
}

}  // namespace keirin::engines
#endif
