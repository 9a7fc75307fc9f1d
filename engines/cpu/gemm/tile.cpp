// What goes with the microkernel: packing its factors, and the table of each arithmetic's kernels.
#include "engines/cpu/gemm/tile.hpp"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/gemm/tile.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/gemm/arithmetic-inl.h"
#include "engines/cpu/gemm/finish-inl.h"
#include "engines/cpu/simd/tasks.hpp"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {

namespace {

/// Does the tiles of one width, and takes their columns off the rectangle. The stores cannot alias
/// a copy, so the epilogue and the result stay in registers.
template <int Width>
HWY_INLINE void finish_tiles(ConstBlock& sums, Rect& rect, const TileEpilogue epilogue,
                             const TypedBlock result) {
  for (; rect.columns > (Width - 1) * lanes;
       sums.data += Width * lanes, rect.column += Width * lanes, rect.columns -= Width * lanes) {
    const Part last{rect.columns - (Width - 1) * lanes};
    std::int64_t row = 0;
    const auto cover = [&]<int Height>(Index<Height>) KEIRIN_VECTOR_LAMBDA {
      for (; row + Height <= rect.rows; row += Height) {
        Vector values[Height][Width];
        RowWalk<const float> from(sums, row, 0);
        KEIRIN_FOR_TILE (r, v)
          values[r][v] = v + 1 < Width ? Whole{}.load(from.at(r, v)) : last.load(from.at(r, v));
        finish_tile<half_floats | quantizing>(values, epilogue, rect.row + row, rect.column, result,
                                              last);
      }
    };
    cover(Index<std::min(4, HWY_REGISTERS / 2 / Width)>());
    cover(Index<1>());
  }
}

template <class Policy>
constexpr bool has_bf16_pairs = std::is_same_v<typename Policy::Left, hwy::bfloat16_t>;

/// The least magnitude in each lane of some pairs of bf16. It is held as their bits less 1, without
/// the sign, which makes 0 the largest.
class LeastLanes {
 public:
  HWY_INLINE LeastLanes() : codes_(hn::Set(halves, infinity_code - 1)) {}

  HWY_INLINE void include(const LeastLanes& other) { codes_ = hn::Min(codes_, other.codes_); }
  HWY_INLINE void include(auto pairs) {
    const auto codes = hn::BitCast(halves, pairs) - hn::Set(halves, 1);
    codes_ = hn::Min(codes_, codes & hn::Set(halves, 0x7fff));
  }
  HWY_INLINE LeastMagnitude least() const {
    return {std::bit_cast<float>((hn::ReduceMin(halves, codes_) + 1) << 16)};
  }

 private:
  static constexpr hn::ScalableTag<std::int16_t> halves{};
  static constexpr std::int16_t infinity_code = 0x7f80;

  hn::Vec<decltype(halves)> codes_;
};

template <class Policy>
LeastMagnitude least_in(const Rows& left, std::int64_t rows, std::int64_t steps) {
  if constexpr (!has_bf16_pairs<Policy>) return {};
  if (!left.offsets && left.pitch == steps * left_step_bytes) steps *= std::exchange(rows, 1);
  LeastLanes found;
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto* const pairs = reinterpret_cast<const float*>(left.row(row));
    std::int64_t at = 0;
    // One minimum for each vector would wait for the one before it.
    for (constexpr int together = 4; at + together * lanes <= steps; at += together * lanes) {
      LeastLanes some;
      KEIRIN_UNROLL
      for (int v = 0; v < together; ++v) some.include(Whole{}.load(pairs + at + v * lanes));
      found.include(some);
    }
    for (; at < steps; at += lanes) found.include(Part{steps - at}.load(pairs + at));
  }
  return found.least();
}

template <class Policy>
LeastMagnitude pack(ConstBlock values, std::int64_t depth, std::int64_t columns,
                    PanelsOf<void> panels) {
  LeastLanes found;
  for (std::int64_t first = 0; first < depth; first += Policy::step_depth) {
    auto* to = static_cast<std::byte*>(panels.data) + first / Policy::step_depth * panels.step;
    const auto pack_vector = [&](std::int64_t column, int v, auto access) KEIRIN_VECTOR_LAMBDA {
      Vector terms[Policy::step_depth];
      KEIRIN_UNROLL
      for (int term = 0; term < Policy::step_depth; ++term) {
        const bool inside = term == 0 || first + term < depth;
        terms[term] =
            inside ? access.load(values.row(first + term) + column + v * lanes) : splat(0);
      }
      Policy::pack(terms, to + v * Policy::vector_bytes);
      if constexpr (has_bf16_pairs<Policy>)
        found.include(Policy::load(to + v * Policy::vector_bytes));
    };
    std::int64_t column = 0;
    for (; column + panel_columns <= columns; column += panel_columns, to += panels.stride) {
      KEIRIN_UNROLL
      for (int v = 0; v < panel_vectors; ++v) pack_vector(column, v, Whole{});
    }
    for (int v = 0; column + v * lanes < columns; ++v) {
      pack_vector(column, v, Part{columns - column - v * lanes});
    }
  }
  return has_bf16_pairs<Policy> ? found.least() : LeastMagnitude{};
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
  if constexpr (std::is_same_v<T, hwy::bfloat16_t> || std::is_same_v<T, std::int8_t>) {
    shift_bytes<std::uint8_t>(bytes, step, rows, columns, shift, to);
  } else if constexpr (std::is_integral_v<T>) {
    const hn::ScalableTag<T> wide;
    const hn::Rebind<std::uint8_t, decltype(wide)> narrow;
    constexpr std::int64_t count = hn::MaxLanes(wide);
    if (step == 1 && bytes.pitch == columns && to.pitch == columns * std::int64_t{sizeof(T)}) {
      columns *= std::exchange(rows, 1);
    }
    const auto shifted_vector = [&](auto some_bytes) KEIRIN_VECTOR_LAMBDA {
      const auto flipped = some_bytes ^ hn::Set(narrow, shift.flip);
      if constexpr (sizeof(T) == 1) {
        return flipped;
      } else {
        return hn::PromoteTo(wide, flipped) - hn::Set(wide, shift.zero);
      }
    };
    // The planes of an image's three colours become pixels with no room between them.
    if (columns == 3 && bytes.pitch == 1 && to.pitch == 3 * sizeof(T) && rows >= count) {
      for (std::int64_t next = 0; next < rows; next += count) {
        const std::int64_t at = std::min(next, rows - count);
        const auto colour = [&](int plane) KEIRIN_VECTOR_LAMBDA {
          return shifted_vector(hn::LoadU(narrow, bytes.data + plane * step + at));
        };
        hn::StoreInterleaved3(colour(0), colour(1), colour(2), wide,
                              reinterpret_cast<T*>(to.row(at)));
      }
      return;
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::uint8_t* from = bytes.row(row);
      T* const shifted = reinterpret_cast<T*>(to.row(row));
      std::int64_t at = 0;
      for (; step == 1 && at + count <= columns; at += count) {
        hn::StoreU(shifted_vector(hn::LoadU(narrow, from + at)), wide, shifted + at);
      }
      if (has_masks && step == 1) {
        const auto bytes_left = hn::LoadN(narrow, from + at, columns - at);
        hn::StoreN(shifted_vector(bytes_left), wide, shifted + at, columns - at);
        continue;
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
    .multiply_widened = multiply<std::conditional_t<has_bf16_pairs<Policy>, WidenedPairs, Policy>>,
    .least_in = least_in<Policy>,
    .pack = pack<Policy>,
    .narrow = narrow<typename Policy::Left>,
    .shift_bytes = shift_bytes<typename Policy::Left>,
    .finish = finish_block,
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
    kernels_of<S8Pairs>,
    kernels_of<ByteQuads>,
    kernels_of<CorrectedQuads>,
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    TileKernels{},
#else
    kernels_of<SignedQuads>,
#endif
};

}  // namespace

void finish_block(ConstBlock sums, Rect rect, const TileEpilogue& epilogue,
                  const TypedBlock& result) {
  finish_tiles<4>(sums, rect, epilogue, result);
  finish_tiles<2>(sums, rect, epilogue, result);
  finish_tiles<1>(sums, rect, epilogue, result);
}

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

TileKernels TileKernels::for_columns(std::int64_t columns) const {
  TileKernels narrowed = *this;
  narrowed.panel_columns =
      static_cast<int>(std::clamp<std::int64_t>(round_up(columns, lanes), lanes, panel_columns));
  narrowed.panel_step_bytes = panel_step_bytes / panel_columns * narrowed.panel_columns;
  return narrowed;
}

const TileKernels& tile_kernels(InstructionSet set, Arithmetic arithmetic) {
  return (*KEIRIN_DISPATCH(set, tile_table))[static_cast<std::size_t>(arithmetic)];
}

}  // namespace keirin::engines
#endif
