#include "engines/cpu/simd/block_kernels.hpp"

#include "engines/cpu/simd/elements.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/block_kernels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/codecs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// No kernel but a Grid's reads or writes this type.
struct U32Codec {
  using Code = std::uint32_t;
  static HWY_INLINE Vector decode(Codes<Code> codes) { return hn::ConvertTo(floats, codes); }
  static HWY_INLINE Codes<Code> encode(Vector x) {
    return hn::ConvertTo(CodeTag<Code>(), hn::Round(hn::IfThenElseZero(x > splat(0), x)));
  }
};

/// Rows that follow each other on both sides are one long row.
Patch flattened(const Patch& patch, std::int64_t pitch) {
  if (patch.row_stride != patch.columns || pitch != patch.columns) return patch;
  return {.offset = patch.offset, .rows = 1, .columns = patch.rows * patch.columns};
}

/// Converts adjacent elements. The last vector overlaps the one before it, and is read first in
/// case the conversion is in place.
template <class From, class To, class Convert>
HWY_INLINE void convert_row(const From* from, To* to, std::int64_t count, const Convert& convert) {
  const CodeTag<From> source;
  const CodeTag<To> destination;
  if (count < lanes) {
    return store_first(convert(hn::LoadN(source, from, count)), destination, to, count);
  }
  const auto last = convert(hn::LoadU(source, from + count - lanes));
#pragma GCC unroll 2
  for (std::int64_t index = 0; index < count - lanes; index += lanes) {
    hn::StoreU(convert(hn::LoadU(source, from + index)), destination, to + index);
  }
  hn::StoreU(last, destination, to + count - lanes);
}

template <class Codec>
void load_rows(const void* tensor, const Patch& given, Block block) {
  const Patch patch = flattened(given, block.pitch);
  const auto* first = static_cast<const typename Codec::Code*>(tensor) + patch.offset;
  std::int64_t row = 0;
  if (!has_masks && patch.columns > 0 && patch.columns < lanes && block.pitch == patch.columns) {
    // Short rows are stored as whole vectors, whose excess the next rows overwrite.
    for (const std::int64_t end = patch.rows - (lanes - 1) / patch.columns; row < end; ++row) {
      const auto codes = Part{patch.columns}.load(first + row * patch.row_stride);
      Whole{}.store(Codec::decode(codes), block.row(row));
    }
  }
  for (; row < patch.rows; ++row) {
    convert_row(first + row * patch.row_stride, block.row(row), patch.columns,
                [](auto codes) KEIRIN_VECTOR_LAMBDA { return Codec::decode(codes); });
  }
}

template <class Codec>
void store_rows(void* tensor, const Patch& given, ConstBlock block) {
  const Patch patch = flattened(given, block.pitch);
  auto* first = static_cast<typename Codec::Code*>(tensor) + patch.offset;
  for (std::int64_t row = 0; row < patch.rows; ++row) {
    const float* const from = block.row(row);
    auto* const to = first + row * patch.row_stride;
    std::int64_t done = 0;
    [[maybe_unused]] const auto load = [&](int v) KEIRIN_VECTOR_LAMBDA {
      return Whole{}.load(from + done + v * lanes);
    };
    if constexpr (requires { &Codec::encode_four; }) {
      for (; done + 4 * lanes <= patch.columns; done += 4 * lanes) {
        Whole{}.store(Codec::encode_four(load(0), load(1), load(2), load(3)), to + done);
      }
    } else if constexpr (requires { &Codec::encode_two; }) {
      for (; done + 2 * lanes <= patch.columns; done += 2 * lanes) {
        Whole{}.store(Codec::encode_two(load(0), load(1)), to + done);
      }
    }
    if (done == patch.columns) continue;
    convert_row(from + done, to + done, patch.columns - done,
                [](Vector values) KEIRIN_VECTOR_LAMBDA { return Codec::encode(values); });
  }
}

/// Calls `whole(column)` for the vectors of a row that are whole bytes, and `ragged(column,
/// count)` for the elements before and after them.
template <class OnWhole, class OnRagged>
HWY_INLINE void split_nibbles(std::int64_t offset, std::int64_t columns, const OnWhole& whole,
                              const OnRagged& ragged) {
  std::int64_t column = offset & 1;
  if (column > 0) ragged(0, 1);
  for (; column + lanes <= columns; column += lanes) whole(column);
  if (column < columns) ragged(column, columns - column);
}

template <class Codec>
void load_nibbles(const void* tensor, const Patch& given, Block block) {
  const Patch patch = flattened(given, block.pitch);
  const auto* bytes = static_cast<const std::uint8_t*>(tensor);
  for (std::int64_t row = 0; row < patch.rows; ++row) {
    const std::int64_t offset = patch.offset + row * patch.row_stride;
    float* to = block.row(row);
    const auto whole = [&](std::int64_t column) KEIRIN_VECTOR_LAMBDA {
      hn::StoreU(Codec::decode(bytes + ((offset + column) >> 1)), floats, to + column);
    };
    split_nibbles(offset, patch.columns, whole,
                  [&](std::int64_t column, std::int64_t count) HWY_ATTR {
                    std::uint8_t staged[lanes / 2] = {};
                    copy_elements(4, count, {tensor, offset + column}, {staged});
                    Part{count}.store(Codec::decode(staged), to + column);
                  });
  }
}

template <class Codec>
void store_nibbles(void* tensor, const Patch& given, ConstBlock block) {
  const Patch patch = flattened(given, block.pitch);
  auto* bytes = static_cast<std::uint8_t*>(tensor);
  for (std::int64_t row = 0; row < patch.rows; ++row) {
    const std::int64_t offset = patch.offset + row * patch.row_stride;
    const float* from = block.row(row);
    const auto whole = [&](std::int64_t column) KEIRIN_VECTOR_LAMBDA {
      Codec::encode(hn::LoadU(floats, from + column), bytes + ((offset + column) >> 1));
    };
    split_nibbles(offset, patch.columns, whole,
                  [&](std::int64_t column, std::int64_t count) HWY_ATTR {
                    std::uint8_t staged[lanes / 2];
                    Codec::encode(Part{count}.load(from + column), staged);
                    copy_elements(4, count, {staged}, {tensor, offset + column});
                  });
  }
}

void repeat(ConstBlock values, std::int64_t rows, std::int64_t columns, Block block) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const Vector value = splat(*values.row(row));
    for_each_vector(columns, [&](std::int64_t column, auto part) KEIRIN_VECTOR_LAMBDA {
      part.store(value, block.row(row) + column);
    });
  }
}

/// Four floats from every fourth row. Loading them into place spares the shuffles that cross
/// 128-bit blocks, which are the slow ones.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const float* from, std::int64_t pitch) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, from + hn::MaxLanes(half) * pitch, pitch),
                       load_quads(half, from, pitch));
  }
}

/// Transposes a vector's worth of rows by four columns.
template <class Tag>
HWY_INLINE void transpose_tile(Tag tag, ConstBlock from, Block to) {
  const hn::Repartition<std::uint64_t, Tag> pairs;
  const auto a = load_quads(tag, from.row(0), from.pitch);
  const auto b = load_quads(tag, from.row(1), from.pitch);
  const auto c = load_quads(tag, from.row(2), from.pitch);
  const auto d = load_quads(tag, from.row(3), from.pitch);
  const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(tag, a, b));
  const auto cd_low = hn::BitCast(pairs, hn::InterleaveLower(tag, c, d));
  const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, a, b));
  const auto cd_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, c, d));
  hn::StoreU(hn::BitCast(tag, hn::InterleaveLower(pairs, ab_low, cd_low)), tag, to.row(0));
  hn::StoreU(hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_low, cd_low)), tag, to.row(1));
  hn::StoreU(hn::BitCast(tag, hn::InterleaveLower(pairs, ab_high, cd_high)), tag, to.row(2));
  hn::StoreU(hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_high, cd_high)), tag, to.row(3));
}

/// Tiles at the edges overlap their neighbours. The inner loop goes along the rows of the side
/// with the larger pitch: that is the tensor, whose cache lines may not last until a second visit.
template <class Tag>
void transpose_tiles(Tag tag, ConstBlock from, std::int64_t rows, std::int64_t columns, Block to) {
  constexpr std::int64_t height = hn::MaxLanes(Tag());
  if constexpr (height > 4) {
    if (rows < height) return transpose_tiles(hn::Half<Tag>(), from, rows, columns, to);
  }
  const auto tile = [&](std::int64_t row, std::int64_t column) KEIRIN_VECTOR_LAMBDA {
    row = std::min(row, rows - height);
    column = std::min(column, columns - 4);
    transpose_tile(tag, {from.row(row) + column, from.pitch}, {to.row(column) + row, to.pitch});
  };
  if (from.pitch >= to.pitch) {
    for (std::int64_t row = 0; row < rows; row += height) {
      for (std::int64_t column = 0; column < columns; column += 4) tile(row, column);
    }
  } else {
    for (std::int64_t column = 0; column < columns; column += 4) {
      for (std::int64_t row = 0; row < rows; row += height) tile(row, column);
    }
  }
}

/// The planes of an image's three colours, as pixels with no room between them.
void interleave_three(ConstBlock from, std::int64_t columns, float* to) {
  for (std::int64_t next = 0; next < columns; next += lanes) {
    const std::int64_t at = std::min(next, columns - lanes);
    hn::StoreInterleaved3(hn::LoadU(floats, from.row(0) + at), hn::LoadU(floats, from.row(1) + at),
                          hn::LoadU(floats, from.row(2) + at), floats, to + 3 * at);
  }
}

void transpose(ConstBlock from, std::int64_t rows, std::int64_t columns, Block to) {
  if (rows >= 4 && columns >= 4) return transpose_tiles(floats, from, rows, columns, to);
  if (rows == 3 && to.pitch == 3 && columns >= lanes)
    return interleave_three(from, columns, to.data);
  if (rows < columns) {
    for (std::int64_t row = 0; row < rows; ++row) {
      copy_elements(32, columns, {from.row(row)}, {to.data, row, to.pitch});
    }
  } else {
    for (std::int64_t column = 0; column < columns; ++column) {
      copy_elements(32, rows, {from.data, column, from.pitch}, {to.row(column)});
    }
  }
}

template <class Codec>
constexpr BlockKernels of_codes(Type type) {
  const int bits = 8 * sizeof(typename Codec::Code);
  return {type, bits, load_rows<Codec>, store_rows<Codec>, repeat, transpose};
}

template <class Codec>
constexpr BlockKernels of_nibbles(Type type) {
  return {type, 4, load_nibbles<Codec>, store_nibbles<Codec>, repeat, transpose};
}

const BlockKernels* kernels_of(Type type) {
  static constexpr std::array table = {
      of_codes<F32Codec>(f32),
      of_codes<Bf16Codec>(bf16),
      of_codes<F16Codec>(f16),
      of_codes<E5m2Codec>(f8_e5m2),
      of_codes<E4m3Codec>(f8_e4m3),
      of_codes<S32Codec>(s32),
      of_codes<U32Codec>(u32),
      of_codes<NarrowIntegerCodec<std::int16_t>>(s16),
      of_codes<NarrowIntegerCodec<std::uint16_t>>(u16),
      of_codes<ByteCodec<std::int8_t>>(s8),
      of_codes<ByteCodec<std::uint8_t>>(u8),
      of_nibbles<NibbleCodec<true>>(s4),
      of_nibbles<NibbleCodec<false>>(u4),
      of_codes<BooleanCodec>(boolean),
  };
  for (const BlockKernels& kernels : table) {
    if (kernels.type == type) return &kernels;
  }
  return nullptr;
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

const BlockKernels* block_kernels(Type type, InstructionSet set) {
  return KEIRIN_DISPATCH(set, kernels_of)(type);
}

}  // namespace keirin::engines
#endif
