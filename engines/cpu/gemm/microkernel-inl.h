// The microkernel, and the loops that cover a Product with it.
//
// A tile of the result is a few rows by a few vectors of columns. Its sums stay in registers from
// the first step to the end of the epilogue. A step loads one vector of the right factor for each
// vector of the tile, and broadcasts four bytes of the left factor for each row, so a tile of 6 by
// 4 does 24 multiply-adds for 10 loads. The sums are a fixed-size array, every loop over it is
// unrolled, and its address is never taken.
//
// The shape follows the registers. Whole panels are covered by tiles of `tile_rows`. If there are
// more rows than that, the columns that are left over get the tallest tile of their width. A single
// vector would take a load for each multiply-add, so it joins the panel before it:
//
//   vectors         1  2  3  4  5
//   16 registers    8  6  4          A panel is 2 vectors.
//   32 registers    8  8  8  6  5    A panel is 4.
//
// Each microkernel_*.cpp compiles this for one arithmetic, so that they build in parallel.
#if defined(KEIRIN_GEMM_MICROKERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_GEMM_MICROKERNEL_INL_H
#undef KEIRIN_GEMM_MICROKERNEL_INL_H
#else
#define KEIRIN_GEMM_MICROKERNEL_INL_H
#endif

#include <hwy/cache_control.h>

#include "engines/cpu/gemm/arithmetic-inl.h"
#include "engines/cpu/gemm/finish-inl.h"
#include "engines/cpu/simd/tasks.hpp"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

/// Each row's address takes a general register, and x86 has no more to spare. Eight sums also cover
/// the latency of two multipliers.
inline constexpr int most_tile_rows = 8;

/// Beside the sums, each vector of the right factor takes a register, and so does the broadcast.
constexpr int tallest_rows(int vectors) {
  return std::min(most_tile_rows, (HWY_REGISTERS - 1 - vectors) / vectors);
}
static_assert(tallest_rows(panel_vectors) == tile_rows);

/// A tile of few rows spans several panels, to have enough independent sums for the multiplier's
/// latency and enough streams of weights for the memory's.
constexpr int widest_vectors(int rows) {
  if (rows == 1) return 8;
  return rows <= tile_rows / 2 ? 2 * panel_vectors : panel_vectors;
}

/// For the tiles that do most of the work. It takes a sixth off their instructions, which counts
/// when another thread shares the core.
inline constexpr int unrolled_steps = 4;

/// How far fetching `Product::upcoming` has got.
struct Lookahead {
  const std::byte* next;
  std::int64_t advance;  // Bytes for each line fetched. Rounded down, so as not to pass the end.

  /// The cache lines in one step of a panel of floats. With so many fetched every `unrolled_steps`
  /// steps, four rows of tiles fetch a whole strip. On Zen 5, more at once only stalls.
  static constexpr int lines =
      static_cast<int>(ceil_div(panel_columns * sizeof(float), cache_line));

  template <int Width>
  HWY_INLINE void fetch() {
    // Narrow tiles are short of loads, and leave some lines to the processor.
    constexpr int stride = std::clamp(panel_vectors / Width, 1, lines);
    KEIRIN_UNROLL
    for (int line = 0; line < lines; line += stride) {
      __builtin_prefetch(next, 0, 2);
      next = opaque(next + stride * advance);
    }
  }
};

/// Fetches the step of a packed panel that comes 8 KiB after this one. On Zen 5 that takes a sixth
/// off a few rows against weights in memory, and adds up to a third if they are in L3.
template <class Policy>
HWY_INLINE void fetch_later_step(const std::byte* step) {
  constexpr int distance = 8192;
  KEIRIN_UNROLL
  for (int at = 0; at < panel_vectors * Policy::vector_bytes; at += cache_line) {
    __builtin_prefetch(step + distance + at, 0, 2);
  }
}

template <int Height, int Width>
HWY_INLINE void correct(IntVector (&sums)[Height][Width], const Product& product,
                        const std::byte* const (&left)[Height], std::int64_t column) {
  using Policy = CorrectedQuads;
  const Corrections all = product.corrections;
  const std::span segments = product.left.segments;
  if (segments.empty()) return;
  const auto steps = static_cast<std::uint32_t>(product.steps);
  KEIRIN_UNROLL
  for (int v = 0; v < Width; ++v) {
    const std::int64_t* const start = all.starts + column / lanes + v;
    for (std::int64_t index = start[0], end = start[1]; index < end; ++index) {
      std::uint32_t step = all.steps[index] - all.first_step;
      std::uint32_t segment = 0;
      if (step >= steps) {
        segment = step / steps;
        if (segment >= segments.size()) continue;
        step %= steps;
      }
      const std::int64_t at = opaque(segments[segment] + std::int64_t{step} * left_step_bytes);
      const IntVector factor = Policy::load(all.weights + index * Policy::vector_bytes);
      KEIRIN_UNROLL
      for (int r = 0; r < Height; ++r) {
        sums[r][v] = Policy::multiply_add(Policy::broadcast(left[r] + at), factor, sums[r][v]);
      }
    }
  }
}

/// The epilogue runs in registers if this shape of tile has code for it, and otherwise from memory.
template <class Policy, int Height, int Width>
HWY_INLINE void finish_or_spill(Vector (&values)[Height][Width], const Product& product,
                                std::int64_t row, std::int64_t column) {
  constexpr bool does_most_work =
      Height > tile_rows / 2 &&
      (Height == tallest_rows(Width) || (Width == panel_vectors && Height == tile_rows - 1));
  constexpr TileFeatures features = does_most_work ? affordable(Policy::features) : 0;
  const TileEpilogue& epilogue = product.epilogue;
  const std::int64_t columns = product.columns - column;
  const TileFeatures usable = has_masks || columns >= Width * lanes ? features : 0;
  if (HWY_LIKELY((epilogue.features & ~usable) == 0)) {
    // On Zen 5, a masked load of a residual that is far away waits longer than a plain one.
    if (has_masks && features == 0 && columns >= Width * lanes) {
      return finish_tile<0>(values, epilogue, row, column, product.result, Whole{});
    }
    using Last = std::conditional_t<has_masks, Part, PartOfFloats>;
    return finish_tile<features>(values, epilogue, row, column, product.result,
                                 Last{Part{columns - (Width - 1) * lanes}});
  }
  HWY_ALIGN float spilled[Height][Width * lanes];
  KEIRIN_FOR_TILE (r, v) hn::Store(values[r][v], floats, spilled[r] + v * lanes);
  finish_block({spilled[0], Width * lanes}, {row, Height, column, std::min(Width * lanes, columns)},
               epilogue, product.result);
}

/// Holds the right factor's vectors in registers, and goes through the rows. Three rows of two
/// panels leave no room for that, so they hold their broadcasts, and go through the vectors.
template <class Policy, class Sum, int Height, int Width>
HWY_INLINE void add_step(Sum (&sums)[Height][Width], const std::byte* const (&left)[Height],
                         std::int64_t at, const std::byte* right, std::int64_t panel_stride) {
  const auto load = [&](int v) KEIRIN_VECTOR_LAMBDA {
    return Policy::load(right + v / panel_vectors * panel_stride +
                        v % panel_vectors * Policy::vector_bytes);
  };
  if constexpr (Height > 1 && Height > tallest_rows(Width)) {
    decltype(Policy::broadcast(right)) terms[Height];
    KEIRIN_UNROLL
    for (int r = 0; r < Height; ++r) terms[r] = Policy::broadcast(left[r] + at);
    KEIRIN_UNROLL
    for (int v = 0; v < Width; ++v) {
      const auto factor = load(v);
      KEIRIN_UNROLL
      for (int r = 0; r < Height; ++r)
        sums[r][v] = Policy::multiply_add(terms[r], factor, sums[r][v]);
    }
  } else {
    decltype(load(0)) factors[Width];
    KEIRIN_UNROLL
    for (int v = 0; v < Width; ++v) factors[v] = load(v);
    KEIRIN_FOR_TILE (r, v) {
      if constexpr (Width == 1 && requires { Policy::broadcast_multiply_add; }) {
        sums[r][v] = Policy::broadcast_multiply_add(left[r] + at, factors[v], sums[r][v]);
      } else {
        sums[r][v] = Policy::multiply_add(Policy::broadcast(left[r] + at), factors[v], sums[r][v]);
      }
    }
  }
}

template <class Policy, int Height, int Width>
HWY_INLINE void tile(const Product& product, const std::byte* const (&left)[Height],
                     std::int64_t row, std::int64_t column, Lookahead& lookahead) {
  const typename Policy::Sums tag;
  hn::Vec<decltype(tag)> sums[Height][Width];
  if (const ConstBlock initial = product.initial; initial.data) {
    RowWalk<const float> from(initial, row, column);
    KEIRIN_FOR_TILE (r, v) sums[r][v] = hn::BitCast(tag, hn::LoadU(floats, from.at(r, v)));
  } else {
    KEIRIN_FOR_TILE (r, v) sums[r][v] = hn::Zero(tag);
  }

  const Panels panels = product.right;
  const auto* right =
      static_cast<const std::byte*>(panels.data) + column / panel_columns * panels.stride;
  const auto step = [&](std::int64_t at) KEIRIN_VECTOR_LAMBDA {
    add_step<Policy>(sums, left, at, right, panels.stride);
    right = opaque(right + panels.step);
  };
  constexpr bool unrolls = HWY_TARGET != HWY_SSE2 && !std::is_same_v<Policy, WidenedPairs> &&
                           Height > tile_rows / 2 && (Width >= panel_vectors || Height > tile_rows);
  const bool reads_memory = product.right_is_in_memory && row == 0;  // Later rows find it in L2.
  // The counters are opaque, or working out their final values would take as long as a short sum.
  const std::int64_t left_step = product.left.step;
  for (std::int64_t at : product.left.segments) {
    std::int64_t steps = product.steps;
    // A left step that is fixed goes into the addresses. Any other is added as it comes.
    const auto unrolled_run = [&](std::int64_t fixed) KEIRIN_VECTOR_LAMBDA {
      for (; steps >= unrolled_steps; steps = opaque(steps - unrolled_steps)) {
        lookahead.fetch<Width>();
        KEIRIN_UNROLL
        for (int next = 0; next < unrolled_steps; ++next) {
          step(at + next * fixed);
          if (fixed == 0) at = opaque(at + left_step);
        }
        at = opaque(at + unrolled_steps * fixed);
      }
    };
    if (unrolls && Width == panel_vectors && HWY_UNLIKELY(reads_memory)) {
      for (; steps > 0; steps = opaque(steps - 1), at = opaque(at + left_step)) {
        fetch_later_step<Policy>(right);
        step(at);
      }
    } else if (unrolls && HWY_LIKELY(left_step == left_step_bytes)) {
      unrolled_run(left_step_bytes);
    } else if (unrolls && std::is_same_v<Policy, Widening<float>>) {
      unrolled_run(0);
    }
    for (; steps > 0; steps = opaque(steps - 1), at = opaque(at + left_step)) {
      if (!unrolls && steps % unrolled_steps == 0) lookahead.fetch<Width>();
      step(at);
    }
  }

  if constexpr (std::is_same_v<Policy, CorrectedQuads>) correct(sums, product, left, column);

  Vector values[Height][Width];
  KEIRIN_FOR_TILE (r, v) values[r][v] = hn::BitCast(floats, sums[r][v]);
  if (std::is_same_v<typename Policy::Sums, Ints> && !product.epilogue.keeps_integers) {
    KEIRIN_FOR_TILE (r, v) values[r][v] = hn::ConvertTo(floats, hn::BitCast(ints, values[r][v]));
  }
  finish_or_spill<Policy>(values, product, row, column);
}

template <class Policy, int Height, int Width>
HWY_NOINLINE void tiles(const Product& product, Range rows, Range columns, Lookahead& shared) {
  Lookahead lookahead = shared;
  for (std::int64_t row = rows.begin; row < rows.end; row += Height) {
    const std::byte* left[Height];
    KEIRIN_UNROLL
    for (int r = 0; r < Height; ++r) left[r] = product.left.row(row + r);
    for (std::int64_t column = columns.begin; column < columns.end; column += Width * lanes) {
      tile<Policy, Height, Width>(product, left, row, column, lookahead);
    }
  }
  shared = lookahead;
}

/// Covers rows by vectors of columns with tiles of one height: the widest first, and what is left
/// of a panel last.
template <class Policy, int Height>
void band(const Product& product, Range rows, Range vectors, Lookahead& lookahead) {
  const auto cover = [&](auto width) HWY_ATTR {
    if constexpr (Height <= tile_rows / 2 || Height <= tallest_rows(decltype(width)::value)) {
      const std::int64_t end = vectors.end - vectors.size() % width;
      if (end == vectors.begin) return;
      tiles<Policy, Height, decltype(width)::value>(
          product, rows, {vectors.begin * lanes, end * lanes}, lookahead);
      vectors.begin = end;
    }
  };
  if constexpr (Height > 1) {
    if (vectors.size() == panel_vectors + 1) cover(Index<panel_vectors + 1>());
  }
  // A single row takes as long in a narrow tile as in a wide one, so what is left of it is one
  // tile.
  constexpr int widths = Height == 1 ? widest_vectors(1) : panel_vectors;
  cover(Index<widest_vectors(Height)>());
  unrolled<widths>([&](auto fewer) HWY_ATTR { cover(Index<widths - decltype(fewer)::value>()); });
}

/// Calls `visit(part, rows)` for runs of tiles of this height, with the product of just the
/// segments that they need.
void for_each_nonzero_part(const Product& product, Range rows, std::int64_t height,
                           const auto& visit) {
  const Range* const nonzero = product.left.nonzero_segments;
  if (nonzero == nullptr) return visit(product, rows);
  const auto needed_at = [&](std::int64_t row) {
    std::pair ends = {nonzero[row].begin, nonzero[row].end};
    for (const Range& own : std::span(nonzero + row, height)) {
      ends = {std::min(ends.first, own.begin), std::max(ends.second, own.end)};
    }
    return ends;
  };
  for (Range run = {rows.begin, rows.begin}; run.end < rows.end; run.begin = run.end) {
    const std::pair needed = needed_at(run.begin);
    while (run.end < rows.end && needed_at(run.end) == needed) run.end += height;
    const auto [begin, end] = needed;
    Product part = product;
    part.left.segments = part.left.segments.subspan(begin, end - begin);
    part.right.data =
        static_cast<const std::byte*>(part.right.data) + begin * part.steps * part.right.step;
    part.corrections.first_step += begin * part.steps;
    visit(part, run);
  }
}

/// Tiles differ in height by one at most: a last tile of one or two rows would take nearly as long
/// as a whole one.
template <class Policy>
void bands(const Product& product, std::int64_t tallest, Range vectors, Lookahead& lookahead) {
  static constexpr std::array of_height = {band<Policy, 1>, band<Policy, 2>, band<Policy, 3>,
                                           band<Policy, 4>, band<Policy, 5>, band<Policy, 6>,
                                           band<Policy, 7>, band<Policy, 8>};
  static_assert(of_height.size() == most_tile_rows);
  const std::int64_t count = ceil_div(product.rows, tallest);
  const std::int64_t height = ceil_div(product.rows, count);
  const std::int64_t tall_rows = (product.rows - count * (height - 1)) * height;
  const auto cover = [&](Range all_rows, std::int64_t rows_in_tile) HWY_ATTR {
    for_each_nonzero_part(product, all_rows, rows_in_tile,
                          [&](const Product& part, Range rows) HWY_ATTR {
                            of_height[rows_in_tile - 1](part, rows, vectors, lookahead);
                          });
  };
  cover({0, tall_rows}, height);
  if (tall_rows < product.rows) cover({tall_rows, product.rows}, height - 1);
}

/// How many of the last vectors get tiles of their own shape.
HWY_INLINE int leftover_vectors(std::int64_t rows, std::int64_t vectors) {
  const int beyond = rows > tile_rows ? static_cast<int>(vectors % panel_vectors) : 0;
  return beyond == 1 && vectors > 1 ? panel_vectors + 1 : beyond;
}

template <class Policy>
void multiply(const Product& product) {
  if (product.rows == 0) return;
  const std::int64_t vectors = ceil_div(product.columns, lanes);
  const int leftover = leftover_vectors(product.rows, vectors);
  const std::int64_t whole = vectors - leftover;
  const int leftover_rows = tallest_rows(std::max(leftover, 1));

  const std::int64_t tile_count =
      ceil_div(product.rows, tile_rows) * ceil_div(whole, panel_vectors) +
      (leftover > 0 ? ceil_div(product.rows, leftover_rows) : 0);
  const std::int64_t fetches = tile_count * std::ssize(product.left.segments) *
                               (product.steps / unrolled_steps) * Lookahead::lines;
  Lookahead lookahead{static_cast<const std::byte*>(product.right.data), 0};
  if (!product.upcoming.empty() && fetches > 0) {
    lookahead = {product.upcoming.data(),
                 std::min(cache_line, std::ssize(product.upcoming) / fetches)};
  }

  if (whole > 0) bands<Policy>(product, tile_rows, {0, whole}, lookahead);
  if (leftover > 0) bands<Policy>(product, leftover_rows, {whole, vectors}, lookahead);
  if (product.epilogue.streams) hwy::FlushStream();
}

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
