// The part of the epilogue that is done in registers, for any kernel that holds a tile of sums.
#if defined(KEIRIN_GEMM_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEIRIN_GEMM_FINISH_INL_H
#undef KEIRIN_GEMM_FINISH_INL_H
#else
#define KEIRIN_GEMM_FINISH_INL_H
#endif

#include "engines/cpu/gemm/tile.hpp"
#include "engines/cpu/simd/codecs-inl.h"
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
template <class T>
class RowWalk {
 public:
  HWY_INLINE RowWalk(BlockOf<T> block, std::int64_t row, std::int64_t column)
      : row_(opaque(block.row(row) + column)), pitch_(block.pitch) {}

  HWY_INLINE T* at(int row, int vector) {
    if (row > 0 && vector == 0) row_ = opaque(row_ + pitch_);
    return row_ + vector * lanes;
  }

 private:
  T* row_;
  std::int64_t pitch_;
};

/// Calls `use(codec)` with the codec of a type that needs no other features than these.
template <TileFeatures Features>
HWY_INLINE void with_codec(Type type, const auto& use) {
  if constexpr ((Features & half_floats) != 0) {
    if (type == bf16) return use(Bf16Codec());
    if (type == f16) return use(F16Codec());
  }
  if constexpr ((Features & quantizing) != 0) {
    if (type == u8) return use(ByteCodec<std::uint8_t>());
    if (type == s8) return use(ByteCodec<std::int8_t>());
  }
  use(F32Codec());
}

/// Part of a vector of floats, but a whole one of any other type. Without masks, storing part of a
/// vector takes a branch for each halving, which is too much code to have for every type.
struct PartOfFloats {
  Part part;

  template <class T>
  HWY_INLINE auto load(const T* from) const {
    return access_to<T>().load(from);
  }
  template <class V>
  HWY_INLINE void store(V values, hn::TFromV<V>* to) const {
    access_to<hn::TFromV<V>>().store(values, to);
  }

 private:
  template <class T>
  HWY_INLINE auto access_to() const {
    if constexpr (std::is_same_v<T, float>) {
      return part;
    } else {
      return Whole{};
    }
  }
};

HWY_INLINE Whole with_vector_before(Whole last) { return last; }
HWY_INLINE Whole with_vector_before(PartOfFloats /*last*/) { return {}; }
HWY_INLINE Part with_vector_before(Part last) { return {lanes + last.count}; }

/// For a round trip. The bounds move by the column's number, instead of the values.
template <int Height, int Width>
HWY_INLINE void saturate(Vector (&values)[Height][Width], const TileStep& step,
                         const auto& by_column) {
  // On x86 the maximum takes NaN to the lower bound, which for u8 is where it belongs.
  if (HWY_TARGET > HWY_AVX2 || step.low != 0) {
    KEIRIN_FOR_TILE (r, v)
      values[r][v] = hn::IfThenElse(hn::IsNaN(values[r][v]), by_column(step.row, v), values[r][v]);
  }
  KEIRIN_UNROLL
  for (int v = 0; v < Width; ++v) {
    const TileStep& bounds = *pinned(&step);
    const Vector low = splat(bounds.low) + by_column(bounds.row, v);
    const Vector high = splat(bounds.high) + by_column(bounds.row, v);
    KEIRIN_UNROLL
    for (int r = 0; r < Height; ++r) values[r][v] = hn::Min(hn::Max(values[r][v], low), high);
  }
}

/// Encodes two vectors of a row. Bytes share that work with the neighbouring row, whose call the
/// compiler merges with this one.
template <class Codec, int Height, int Width>
HWY_INLINE auto encode_two(const Vector (&values)[Height][Width], int r, int v) {
  const int next = (v + 1) % Width;
  if constexpr (sizeof(typename Codec::Code) == 1) {
    const PairTag<typename Codec::Code> half;
    const Vector* const even = values[r - r % 2];
    const Vector* const odd = values[std::min(r | 1, Height - 1)];
    const auto four = Codec::encode_four(even[v], even[next], odd[v], odd[next]);
    return r % 2 == 0 ? hn::LowerHalf(half, four) : hn::UpperHalf(half, four);
  } else {
    return Codec::encode_two(values[r][v], values[r][next]);
  }
}

/// A tile may fill 12 of 16 registers. If any kind of step needed five more, a sum would move to
/// the stack, and steps of every kind would wait for it there. So the longer ones load their terms
/// again through `opaque` and `pinned` addresses.
template <TileFeatures Features, int Height, int Width, class Access>
HWY_INLINE void apply_step(Vector (&values)[Height][Width], const TileStep& step,
                           const TileEpilogue& epilogue, std::int64_t row, std::int64_t column,
                           Access last, bool ends_in_bytes) {
  const auto by_column = [&](int which, int v) KEIRIN_VECTOR_LAMBDA {
    return hn::LoadU(floats, epilogue.column_values.row(which) + column + v * lanes);
  };
  if (step.kind == TileStep::add) {
    KEIRIN_FOR_TILE (r, v) values[r][v] += by_column(step.row, v);
  } else if (step.kind == TileStep::multiply) {
    KEIRIN_FOR_TILE (r, v) values[r][v] *= by_column(step.row, v);
  } else if (step.kind == TileStep::clamp) {
    KEIRIN_FOR_TILE (r, v)
      values[r][v] = at_most(at_least(values[r][v], splat(step.low)), splat(step.high));
  } else if ((Features & quantizing) == 0 || step.kind <= TileStep::add_shifted_residual) {
    with_codec<Features>(epilogue.residual.type, [&]<class Codec>(Codec) KEIRIN_VECTOR_LAMBDA {
      using Code = const typename Codec::Code;
      RowWalk<Code> from(epilogue.residual.as<Code>(), pinned(row), column);
      const auto next = [&](int r, int v) KEIRIN_VECTOR_LAMBDA {
        Code* const at = from.at(r, v);
        return Codec::decode(v + 1 < Width ? Whole{}.load(at) : last.load(at));
      };
      if (sizeof(Code) > 1) {
        KEIRIN_FOR_TILE (r, v) values[r][v] += next(r, v);
      } else if (step.kind == TileStep::add_residual) {
        KEIRIN_FOR_TILE (r, v) values[r][v] += next(r, v) * by_column(step.row, v);
      } else {
        const float* shifts = epilogue.column_values.row(step.row + 1) + column;
        KEIRIN_FOR_TILE (r, v) {
          if (v == 0) shifts = opaque(shifts);
          const Vector shifted = next(r, v) + hn::LoadU(floats, shifts + v * lanes);
          values[r][v] += shifted * by_column(step.row, v);
        }
      }
    });
  } else if (step.kind == TileStep::divide) {
    KEIRIN_FOR_TILE (r, v) values[r][v] /= by_column(step.row, v);
  } else {
    if (step.kind == TileStep::round_trip) saturate(values, step, by_column);
    KEIRIN_FOR_TILE (r, v) values[r][v] = with_sign_of(values[r][v], hn::Round(values[r][v]));
    if (step.kind == TileStep::round_trip && !ends_in_bytes) {
      KEIRIN_FOR_TILE (r, v) values[r][v] += splat(0);  // Bytes have no -0.
    }
  }
}

/// Applies the epilogue to the tile at this row and column of `result`, and stores it.
/// The last vector of each row goes through `last`.
template <TileFeatures Features, int Height, int Width, class Access>
HWY_INLINE void finish_tile(Vector (&values)[Height][Width], const TileEpilogue& epilogue,
                            std::int64_t row, std::int64_t column, const TypedBlock& result,
                            Access last) {
  for (const TileStep& step : epilogue.steps)
    apply_step<Features>(values, step, epilogue, row, column, last,
                         result.type == u8 || result.type == s8);
  with_codec<Features>(result.type, [&]<class Codec>(Codec) KEIRIN_VECTOR_LAMBDA {
    using Code = typename Codec::Code;
    RowWalk<Code> to(result.as<Code>(), row, column);
    if constexpr (std::is_same_v<Code, float>) {
      if (Width * lanes * 4 % 64 == 0 && epilogue.streams) {
        KEIRIN_FOR_TILE (r, v) hn::Stream(values[r][v], floats, to.at(r, v));
        return;
      }
      KEIRIN_FOR_TILE (r, v) {
        v + 1 < Width ? Whole{}.store(values[r][v], to.at(r, v))
                      : last.store(values[r][v], to.at(r, v));
      }
    } else {
      KEIRIN_FOR_TILE (r, v) {
        if (v % 2 == 1) continue;
        if (v + 1 == Width) {
          last.store(Codec::encode(values[r][v]), to.at(r, v));
          continue;
        }
        const auto two = encode_two<Codec>(values, r, v);
        v + 2 < Width ? Whole{}.store(two, to.at(r, v))
                      : with_vector_before(last).store(two, to.at(r, v));
      }
    }
  });
}

/// The same for sums in memory, with every feature. They are those of `rect`, within the result.
void finish_block(ConstBlock sums, Rect rect, const TileEpilogue& epilogue,
                  const TypedBlock& result);

/// How a tile loads and stores its last vector, when so many columns are left.
template <bool MayBeRagged, int Width>
HWY_INLINE auto last_access(std::int64_t columns) {
  if constexpr (MayBeRagged) {
    return Part{columns - (Width - 1) * lanes};
  } else {
    return Whole{};
  }
}

/// Those that a tile has code for. SSE2 would emulate too much of them.
constexpr TileFeatures affordable(TileFeatures wanted) {
  return HWY_TARGET == HWY_SSE2 ? 0 : wanted;
}

}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
