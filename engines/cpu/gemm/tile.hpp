// The one contraction tile, as its callers see it. Templates end here.
//
// A product is a sum over steps. In each step a row of the left factor gives four bytes (one
// float, two 16-bit values or four bytes), which are broadcast against a row of a panel of the
// right factor. The steps come in segments that lie anywhere after a row's start, so the rows can
// be windows into an image, and a convolution needs no im2col.
#pragma once

#include "engines/cpu/gemm/underflow.hpp"
#include "engines/cpu/simd/grid.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

/// How the factors are held and multiplied.
enum class Arithmetic : std::uint8_t {
  floats,
  bf16_weights,  ///< Floats on the left; the right is widened in registers.
  f16_weights,
  s8_weights,
  bf16_pairs,       ///< Needs `InstructionSet::bf16_dot`, unless the target emulates it.
  s16_pairs,        ///< Exact for 8-bit integers less their zero points.
  s8_pairs,         ///< The same, but the right is held as s8 and widened in registers.
  byte_quads,       ///< u8 by s8. Needs `InstructionSet::int8_dot`, likewise.
  corrected_quads,  ///< The same without that instruction: see corrections.hpp.
  signed_quads,     ///< s8 by s8. Needs `InstructionSet::signed_dot`, likewise.
};

constexpr bool multiplies_bytes(Arithmetic arithmetic) {
  return arithmetic >= Arithmetic::byte_quads;
}

/// What the left factor holds, of an arithmetic that multiplies bytes.
constexpr Type left_bytes_of(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::signed_quads ? s8 : u8;
}

/// A tile is this many rows by one panel. With two vectors a panel, that takes 12 of 16 registers
/// for sums; with four, 24 of 32. Narrower tiles are taller: see microkernel-inl.h.
inline constexpr int tile_rows = 6;
inline constexpr int left_step_bytes = 4;

/// The left factor. All distances are in bytes.
struct Rows {
  static constexpr std::array<std::int64_t, 1> one_segment{};

  const void* data = nullptr;
  std::int64_t pitch = 0;
  std::int64_t step = left_step_bytes;
  const std::int64_t* offsets = nullptr;  ///< Of each row, in place of the pitch.
  std::span<const std::int64_t> segments = one_segment;
  /// If not null, the segments of each row outside which it has only zeros. A tile leaves out those
  /// that none of its rows needs.
  const Range* nonzero_segments = nullptr;

  const std::byte* row(std::int64_t index) const {
    return static_cast<const std::byte*>(data) + (offsets ? offsets[index] : index * pitch);
  }
};

/// The right factor: columns in panels, readable to the end of the last vector.
template <class Void>
struct PanelsOf {
  Void* data = nullptr;
  std::int64_t step = 0;    ///< Bytes from one step of a panel to the next.
  std::int64_t stride = 0;  ///< Bytes from one panel to the next.

  operator PanelsOf<const Void>() const { return {data, step, stride}; }
};
using Panels = PanelsOf<const void>;

/// Further steps of the right factor, each for one vector of columns.
struct Corrections {
  const std::int64_t* starts = nullptr;  ///< Each vector's first, which ends the one before.
  const std::uint32_t* steps = nullptr;  ///< The step of the left factor that each goes with.
  const std::byte* weights = nullptr;
  std::uint32_t first_step = 0;  ///< Of this product. Those of other steps are passed over.
};

/// Rows of adjacent f32, bf16, f16, u8 or s8, `pitch` elements apart.
struct TypedBlock {
  TypedBlock(Block floats = {}) : TypedBlock(floats.data, floats.pitch) {}
  TypedBlock(void* data, std::int64_t pitch, Type type = f32)
      : data(data), pitch(pitch), type(type) {}

  template <class T>
  BlockOf<T> as() const {
    return {static_cast<T*>(data), pitch};
  }
  int element_bytes() const { return type == f32 ? 4 : type == bf16 || type == f16 ? 2 : 1; }
  TypedBlock at(std::int64_t row, std::int64_t column) const {
    return {static_cast<std::byte*>(data) + (row * pitch + column) * element_bytes(), pitch, type};
  }
  /// Whether rows of so many columns are whole cache lines of floats.
  bool has_whole_lines(std::int64_t columns) const {
    const auto bits = reinterpret_cast<std::uintptr_t>(data) | (pitch | columns) * sizeof(float);
    return type == f32 && bits % cache_line == 0;
  }

  void* data;
  std::int64_t pitch;
  Type type;
};

/// One step on a tile's sums. It rounds, as it would on its own.
struct TileStep {
  /// `round_trip` is to bytes and back: it rounds, subtracts a whole number, saturates, and adds
  /// the number again. With 0 for that, it is a conversion to bytes.
  enum Kind : std::uint8_t {
    add,
    multiply,
    clamp,
    add_residual,
    add_shifted_residual,
    divide,
    round,
    round_trip
  };

  Kind kind;
  /// Of `column_values`. A residual of bytes is multiplied by this row, and a shifted one is first
  /// added to the next.
  int row = 0;
  float low = 0;
  float high = 0;
};

/// What an epilogue needs beyond sums, products and clamps of f32, as bits. Code for all of it in
/// every shape of tile would take minutes to compile.
using TileFeatures = unsigned;
inline constexpr TileFeatures half_floats = 1;  ///< A residual or a result of bf16 or f16.
inline constexpr TileFeatures quantizing = 2;   ///< One of bytes, or a step from `divide` on.

/// The part of an epilogue that is done in registers.
struct TileEpilogue {
  std::span<const TileStep> steps = {};
  /// Rows with a value for each column, such as scales, a bias and a batch norm's terms. They are
  /// readable to the end of the last vector.
  ConstBlock column_values = {};
  TypedBlock residual = {};  ///< May be the result.
  TileFeatures features = 0;
  /// Leaves integer sums as s32 bits, to be continued or stored exactly. Nothing else may be set.
  bool keeps_integers = false;
  /// Stores f32 past the caches, for a result that they cannot hold. Its rows are whole cache
  /// lines.
  bool streams = false;

  /// The same, for a block that starts at this row and column.
  TileEpilogue at(std::int64_t row, std::int64_t column) const {
    TileEpilogue moved = *this;
    if (column_values.data) moved.column_values.data += column;
    if (residual.data) moved.residual = residual.at(row, column);
    return moved;
  }
};

struct Product {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t steps = 0;  ///< In each segment.
  Rows left = {};
  Panels right = {};
  Corrections corrections = {};
  /// Sums to go on from, readable to the end of the last vector. May be the result.
  ConstBlock initial = {};
  TypedBlock result = {};
  TileEpilogue epilogue = {};
  /// What the next product will read, fetched into the cache a little at each step of this one.
  /// It must exist: fetching from an unmapped page is harmless, but takes a page walk every time.
  std::span<const std::byte> upcoming = {};
  /// Whether `right` is packed and in no cache. The first tiles then fetch their own steps ahead.
  bool right_is_in_memory = false;
};

/// Rows of the left factor as they are written. The pitch is in bytes.
using LeftBlock = BlockOf<std::byte>;

/// An 8-bit value less its zero point is (byte ^ flip) - zero, whether or not it is signed. Pairs
/// have room to subtract; quads hold the first term, in the type of their bytes, and their sums
/// make up for the second.
struct ByteShift {
  std::uint8_t flip = 0;
  std::int16_t zero = 0;
};

struct TileKernels {
  int lanes;
  int panel_columns;
  int step_depth;        ///< How many terms of the sum one step covers.
  int panel_step_bytes;  ///< Of a packed panel.
  bool sums_integers;

  /// Each row of tiles reads the panels again, so the caller keeps `right` small enough to stay in
  /// L2.
  void (*multiply)(const Product& product);
  /// For pairs of bf16 whose products `may_underflow`.
  void (*multiply_widened)(const Product& product);
  /// Of so many rows of one segment. Only pairs of bf16 are looked at, here and in `pack`.
  LeastMagnitude (*least_in)(const Rows& left, std::int64_t rows, std::int64_t steps);
  /// Packs `depth` rows of floats, filling the last step and the last vector with zeros. The values
  /// must be exact in the right factor's type.
  LeastMagnitude (*pack)(ConstBlock values, std::int64_t depth, std::int64_t columns,
                         PanelsOf<void> panels);
  /// Converts floats, plus an offset, to the left factor's type.
  void (*narrow)(ConstBlock values, std::int64_t rows, std::int64_t columns, float offset,
                 LeftBlock to);
  /// For integer arithmetics, the same from bytes whose columns are `step` apart. For pairs of
  /// bf16, a copy of their bytes.
  void (*shift_bytes)(BlockOf<const std::uint8_t> bytes, std::int64_t step, std::int64_t rows,
                      std::int64_t columns, ByteShift shift, LeftBlock to);
  /// Applies the epilogue to sums in memory, which are those of a rectangle of the result.
  void (*finish)(ConstBlock sums, Rect rect, const TileEpilogue& epilogue,
                 const TypedBlock& result);

  /// The same kernels for a right factor of so many columns. If they do not fill a panel, it is
  /// packed no wider than they are: gaps would leave part of every cache's sets unused.
  TileKernels for_columns(std::int64_t columns) const;
};

const TileKernels& tile_kernels(InstructionSet set, Arithmetic arithmetic = Arithmetic::floats);

}  // namespace keirin::engines
