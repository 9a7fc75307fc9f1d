// The contraction tile. Its sums stay in registers from the first step to the end of the epilogue:
// they are a fixed-size array, every loop over it is unrolled, and its address is never taken.
#include "engines/cpu/gemm/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/tile.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/cpu/gemm/arithmetic-inl.h"
#include "engines/cpu/gemm/finish-inl.h"
#include "engines/cpu/simd/tasks.hpp"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

constexpr int panel_vectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int panel_columns = panel_vectors * lanes;

/// A tile of few rows spans several panels, to have enough independent sums for the multiplier's
/// latency and enough streams of weights for the memory's.
constexpr int widest_vectors(int rows) {
  if (rows == 1) return 8;
  return rows <= tile_rows / 2 ? 2 * panel_vectors : panel_vectors;
}

/// A last panel of one vector would have too few sums. With two vectors a panel, it joins the panel
/// before it, in tiles of this many rows by three.
constexpr int squat_rows = 4;

/// For the tiles that do most of the work. It takes a sixth off their instructions, which counts
/// when another thread shares the core.
constexpr int unrolled_steps = 4;

/// How far fetching `Product::upcoming` has got.
struct Lookahead {
  const std::byte* next;
  std::int64_t advance;  // For `unrolled_steps` steps. Rounded down, so as not to pass the end.

  HWY_INLINE void fetch() {
    __builtin_prefetch(next, 0, 2);
    next = opaque(next + advance);
  }
};

void finish(ConstBlock sums, std::int64_t rows, std::int64_t columns, const TileEpilogue& epilogue,
            Block result) {
  const TileEpilogue local = epilogue;  // The stores cannot alias a copy, so it stays in registers.
  for (std::int64_t row = 0; row < rows; ++row) {
    constexpr int width = 4;
    std::int64_t column = 0;
    for (; column + width * lanes <= columns; column += width * lanes) {
      Vector values[1][width];
      KEIRIN_UNROLL
      for (int v = 0; v < width; ++v) {
        values[0][v] = hn::LoadU(floats, sums.row(row) + column + v * lanes);
      }
      finish_tile(values, local, row, column, result, Whole{});
    }
    for_each_vector(columns - column, [&](std::int64_t at, auto access) KEIRIN_VECTOR_LAMBDA {
      Vector values[1][1] = {{access.load(sums.row(row) + column + at)}};
      finish_tile(values, local, row, column + at, result, access);
    });
  }
}

template <int Height, int Width>
HWY_INLINE void correct(IntVector (&sums)[Height][Width], const Product& product,
                        const std::byte* const (&left)[Height], std::int64_t column) {
  using Policy = CorrectedQuads;
  const Corrections all = product.corrections;
  const std::span segments = product.left.segments;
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
    decltype(Policy::load(right)) factors[Width];
    KEIRIN_UNROLL
    for (int v = 0; v < Width; ++v) {
      factors[v] = Policy::load(right + v / panel_vectors * panels.stride +
                                v % panel_vectors * Policy::vector_bytes);
    }
    KEIRIN_FOR_TILE (r, v) {
      sums[r][v] = Policy::multiply_add(Policy::broadcast(left[r] + at), factors[v], sums[r][v]);
    }
    right = opaque(right + panels.step);
  };
  constexpr bool unrolls =
      HWY_TARGET != HWY_SSE2 && Height > tile_rows / 2 && Width >= panel_vectors;
  // The counters are opaque, or working out their final values would take as long as a short sum.
  const std::int64_t left_step = product.left.step;
  for (std::int64_t at : product.left.segments) {
    std::int64_t steps = product.steps;
    // A left step that is fixed goes into the addresses. Any other is added as it comes.
    const auto unrolled_run = [&](std::int64_t fixed) KEIRIN_VECTOR_LAMBDA {
      for (; steps >= unrolled_steps; steps = opaque(steps - unrolled_steps)) {
        lookahead.fetch();
        KEIRIN_UNROLL
        for (int next = 0; next < unrolled_steps; ++next) {
          step(at + next * fixed);
          if (fixed == 0) at = opaque(at + left_step);
        }
        at = opaque(at + unrolled_steps * fixed);
      }
    };
    if (unrolls && HWY_LIKELY(left_step == left_step_bytes)) {
      unrolled_run(left_step_bytes);
    } else if (unrolls && std::is_same_v<Policy, Widening<float>>) {
      unrolled_run(0);
    }
    for (; steps > 0; steps = opaque(steps - 1), at = opaque(at + left_step)) {
      if (!unrolls && steps % unrolled_steps == 0) lookahead.fetch();
      step(at);
    }
  }

  if constexpr (std::is_same_v<Policy, CorrectedQuads>) correct(sums, product, left, column);

  Vector values[Height][Width];
  KEIRIN_FOR_TILE (r, v) values[r][v] = hn::BitCast(floats, sums[r][v]);
  if (std::is_same_v<typename Policy::Sums, Ints> && !product.epilogue.keeps_integers) {
    KEIRIN_FOR_TILE (r, v) values[r][v] = hn::ConvertTo(floats, hn::BitCast(ints, values[r][v]));
  }
  if (HWY_LIKELY(column + Width * lanes <= product.columns)) {
    return finish_tile(values, product.epilogue, row, column, product.result, Whole{});
  }
  HWY_ALIGN float ragged[Height][Width * lanes];
  KEIRIN_FOR_TILE (r, v) hn::Store(values[r][v], floats, ragged[r] + v * lanes);
  finish({ragged[0], Width * lanes}, Height, product.columns - column,
         product.epilogue.at(row, column),
         {product.result.row(row) + column, product.result.pitch});
}

template <class Policy, int Height, int Width>
HWY_NOINLINE void tiles(const Product& product, Range rows, Range columns, Lookahead& shared) {
  Lookahead lookahead = shared;
  for (std::int64_t row = rows.begin; row < rows.end; row += Height) {
    const Rows& all = product.left;
    const std::byte* left[Height];
    KEIRIN_UNROLL
    for (int r = 0; r < Height; ++r) {
      left[r] = static_cast<const std::byte*>(all.data) +
                (all.offsets ? all.offsets[row + r] : (row + r) * all.pitch);
    }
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
    const std::int64_t end = vectors.end - vectors.size() % width;
    if (end == vectors.begin) return;
    tiles<Policy, Height, decltype(width)::value>(product, rows,
                                                  {vectors.begin * lanes, end * lanes}, lookahead);
    vectors.begin = end;
  };
  if constexpr (panel_vectors == 2 && Height == squat_rows) {
    if (vectors.size() == 3) return cover(Index<3>());
  }
  cover(Index<widest_vectors(Height)>());
  unrolled<panel_vectors>([&](auto fewer)
                              HWY_ATTR { cover(Index<panel_vectors - decltype(fewer)::value>()); });
}

/// Tiles differ in height by one at most: a last tile of one or two rows would take nearly as long
/// as a whole one.
template <class Policy>
void bands(const Product& product, std::int64_t tallest, Range vectors, Lookahead& lookahead) {
  static constexpr std::array of_height = {band<Policy, 1>, band<Policy, 2>, band<Policy, 3>,
                                           band<Policy, 4>, band<Policy, 5>, band<Policy, 6>};
  static_assert(of_height.size() == tile_rows);
  const std::int64_t count = ceil_div(product.rows, tallest);
  const std::int64_t height = ceil_div(product.rows, count);
  const std::int64_t tall_rows = (product.rows - count * (height - 1)) * height;
  of_height[height - 1](product, {0, tall_rows}, vectors, lookahead);
  if (tall_rows == product.rows) return;
  of_height[height - 2](product, {tall_rows, product.rows}, vectors, lookahead);
}

template <class Policy>
void multiply(const Product& product) {
  if (product.rows == 0) return;
  Lookahead lookahead{static_cast<const std::byte*>(product.right.data), 0};
  const std::int64_t steps = ceil_div(product.rows, tile_rows) *
                             ceil_div(product.columns, panel_columns) * product.steps *
                             std::ssize(product.left.segments);
  if (!product.upcoming.empty() && steps > 0) {
    lookahead = {product.upcoming.data(),
                 std::min(cache_line, std::ssize(product.upcoming) * unrolled_steps / steps)};
  }
  const std::int64_t vectors = ceil_div(product.columns, lanes);
  const bool ends_squat =
      panel_vectors == 2 && vectors % 2 == 1 && vectors >= 3 && product.rows > tile_rows;
  const std::int64_t whole = ends_squat ? vectors - 3 : vectors;
  if (whole > 0) bands<Policy>(product, tile_rows, {0, whole}, lookahead);
  if (ends_squat) bands<Policy>(product, squat_rows, {whole, vectors}, lookahead);
  if (product.epilogue.streams) hwy::FlushStream();
}

template <class Policy>
void pack(ConstBlock values, std::int64_t depth, std::int64_t columns, void* panels,
          std::int64_t stride) {
  constexpr int step_bytes = panel_vectors * Policy::vector_bytes;
  for (std::int64_t first = 0; first < depth; first += Policy::step_depth) {
    auto* to = static_cast<std::byte*>(panels) + first / Policy::step_depth * step_bytes;
    const auto pack_vector = [&](std::int64_t column, int v, auto access) KEIRIN_VECTOR_LAMBDA {
      Vector terms[Policy::step_depth];
      KEIRIN_UNROLL
      for (int term = 0; term < Policy::step_depth; ++term) {
        const bool inside = term == 0 || first + term < depth;
        terms[term] =
            inside ? access.load(values.row(first + term) + column + v * lanes) : splat(0);
      }
      Policy::pack(terms, to + v * Policy::vector_bytes);
    };
    std::int64_t column = 0;
    for (; column + panel_columns <= columns; column += panel_columns, to += stride) {
      KEIRIN_UNROLL
      for (int v = 0; v < panel_vectors; ++v) pack_vector(column, v, Whole{});
    }
    for (int v = 0; column + v * lanes < columns; ++v) {
      pack_vector(column, v, Part{columns - column - v * lanes});
    }
  }
}

template <class T>
void narrow(ConstBlock values, std::int64_t rows, std::int64_t columns, float offset,
            LeftBlock to) {
  const hn::Rebind<T, Floats> tag;
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* from = values.row(row);
    T* const narrowed = reinterpret_cast<T*>(to.row(row));
    const auto shifted = [&](std::int64_t at, auto access) KEIRIN_VECTOR_LAMBDA {
      return access.load(from + at) + splat(offset);
    };
    std::int64_t at = 0;
    if constexpr (std::is_same_v<T, std::int16_t>) {
      const hn::Repartition<T, Ints> halves;
      for (; at + 2 * lanes <= columns; at += 2 * lanes) {
        const IntVector low = hn::ConvertInRangeTo(ints, shifted(at, Whole{}));
        const IntVector high = hn::ConvertInRangeTo(ints, shifted(at + lanes, Whole{}));
        hn::StoreU(hn::OrderedDemote2To(halves, low, high), halves, narrowed + at);
      }
    }
    for (; at + lanes <= columns; at += lanes) {
      hn::StoreU(narrowed_to<T>(shifted(at, Whole{})), tag, narrowed + at);
    }
    if (at < columns) {
      hn::StoreN(narrowed_to<T>(shifted(at, Part{columns - at})), tag, narrowed + at, columns - at);
    }
  }
}

template <class T>
void shift_bytes(BlockOf<const std::uint8_t> bytes, std::int64_t step, std::int64_t rows,
                 std::int64_t columns, ByteShift shift, LeftBlock to) {
  if constexpr (std::is_integral_v<T>) {
    const hn::ScalableTag<T> wide;
    const hn::Rebind<std::uint8_t, decltype(wide)> narrow;
    constexpr std::int64_t count = hn::MaxLanes(wide);
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::uint8_t* from = bytes.row(row);
      T* const shifted = reinterpret_cast<T*>(to.row(row));
      std::int64_t at = 0;
      for (; step == 1 && at + count <= columns; at += count) {
        const auto flipped = hn::LoadU(narrow, from + at) ^ hn::Set(narrow, shift.flip);
        if constexpr (sizeof(T) == 1) {
          hn::StoreU(flipped, wide, shifted + at);
        } else {
          hn::StoreU(hn::PromoteTo(wide, flipped) - hn::Set(wide, shift.zero), wide, shifted + at);
        }
      }
      const int zero = sizeof(T) == 1 ? 0 : shift.zero;
      for (; at < columns; ++at) {
        shifted[at] = static_cast<T>((from[at * step] ^ shift.flip) - zero);
      }
    }
  }
}

template <class Policy>
constexpr TileKernels kernels_of = {
    .lanes = lanes,
    .panel_columns = panel_columns,
    .step_depth = Policy::step_depth,
    .panel_step_bytes = panel_vectors * Policy::vector_bytes,
    .sums_integers = std::is_same_v<typename Policy::Sums, Ints>,
    .multiply = multiply<Policy>,
    .pack = pack<Policy>,
    .narrow = narrow<typename Policy::Left>,
    .shift_bytes = shift_bytes<typename Policy::Left>,
    .finish = finish,
};

/// In the order of Arithmetic.
constexpr std::array tile_table = {
    kernels_of<Widening<float>>,
    kernels_of<Widening<hwy::bfloat16_t>>,
    kernels_of<Widening<hwy::float16_t>>,
    kernels_of<Widening<std::int8_t>>,
#if HWY_TARGET == HWY_AVX2
    TileKernels{},  // No CPU of this target multiplies bf16.
#else
    kernels_of<Bf16Pairs>,
#endif
    kernels_of<S16Pairs>,
    kernels_of<ByteQuads>,
    kernels_of<CorrectedQuads>,
};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const TileKernels& tile_kernels(InstructionSet set, Arithmetic arithmetic) {
  return (*KEIRIN_DISPATCH(set, tile_table))[static_cast<std::size_t>(arithmetic)];
}

}  // namespace keirin::engines
#endif
