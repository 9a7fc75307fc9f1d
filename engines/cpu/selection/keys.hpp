// Selection compares keys, not elements. A key is a signed integer of 32 bits, or of 64 for wider
// types, and the better of two elements has the smaller key. So one set of kernels serves every
// type and both directions, and none of them meets a NaN or a -0.
//
// An integer is its own key, but one of u32 or u64 has its top bit inverted. A float's key is the
// bits of its magnitude, negated if it is negative. Where the largest element is the best, all bits
// of the key are then inverted.
#pragma once

#include <limits>

#include "engines/cpu/simd/tasks.hpp"
#include "engines/cpu/simd/typed_pass.hpp"

namespace keirin::engines {

/// Positions are held as wide as the keys.
inline constexpr std::int64_t longest_line = std::numeric_limits<std::int32_t>::max();

/// A block of keys stays in L1, with the elements that they come from.
inline constexpr std::int64_t key_block_bytes = 8192;
template <class Key>
inline constexpr std::int64_t block_keys = key_block_bytes / sizeof(Key);

inline bool has_wide_keys(Type type) { return bits_of(type) > 32; }

/// The kernel `Run<Key>(request, instruction set)`, with the keys for elements of this type.
template <template <class> class Run>
Kernel keyed_kernel(const Request& request, Type type) {
  const InstructionSet set = instruction_set_of(request.device);
  if (has_wide_keys(type)) return {Run<std::int64_t>(request, set)};
  return {Run<std::int32_t>(request, set)};
}

struct Order {
  bool largest = false;
  bool nan_wins = false;  ///< Otherwise a NaN loses to every number.
};

/// Rows of keys, `pitch` keys apart. The kernels use whole vectors of every array of keys or of
/// positions, so each has room up to a multiple of `max_lanes`.
template <class Key>
using KeyBlock = BlockOf<Key>;

/// Keys with their positions along a line, in the order of the positions.
template <class Key>
struct Shortlist {
  Key* keys = nullptr;
  Key* positions = nullptr;
  std::int64_t size = 0;
  Key bound = std::numeric_limits<Key>::max();  ///< No larger key is wanted.
};

/// The length of each of a shortlist's arrays, if it has at most this size.
constexpr std::int64_t room_for(std::int64_t size) { return round_up(size, max_lanes) + max_lanes; }

/// The k best keys so far of many lines, with a row for each rank and a column for each line.
template <class Key>
struct Leaders {
  KeyBlock<Key> keys;
  KeyBlock<Key> positions;
  std::int64_t k;
  bool last;  ///< Of equal keys, the later one wins.
};

template <class Key>
struct KeyKernels {
  /// The elements are floats or integers as wide as the keys, and may lie in the keys' place.
  void (*make)(ConstBlock elements, const Rect& rect, Lanes kind, Order order, KeyBlock<Key> keys);
  /// `rect.row` is the position of the first row of keys. All earlier ones have been inserted.
  void (*insert)(KeyBlock<Key> keys, const Rect& rect, const Leaders<Key>& leaders);
  /// Appends those keys, which are at these positions, that are within the list's bound.
  void (*append)(const Key* keys, Range positions, Shortlist<Key>& list);
  /// Keeps the k best of more than k, and tightens the bound for later positions.
  void (*prune)(Shortlist<Key>& list, std::int64_t k);
  /// The index of the first or the last of the smallest keys.
  std::int64_t (*find_best)(const Key* keys, std::int64_t count, bool last);
  /// Lists the indices of the keys that are not 0, and returns their number.
  std::int64_t (*find_nonzero)(const Key* keys, std::int64_t count, Key* indices);
  /// Each key's place after a stable sort. It compares all pairs.
  void (*rank)(const Key* keys, std::int64_t count, Key* ranks);
};

template <class Key>
const KeyKernels<Key>& key_kernels(InstructionSet set);

/// A tensor as a matrix, from which blocks of keys are loaded.
template <class Key>
class KeySource {
 public:
  KeySource(const TensorSpec& spec, const GridAxes& axes, Order order, InstructionSet set)
      : lanes_(lanes_that_load(spec.type)),
        grid_(as_lanes(spec, lanes_), axes, set),
        order_(order),
        make_(key_kernels<Key>(set).make) {}

  /// Calls `visit(keys, rect)` for the blocks of `whole`, in row-major order. Each has at most
  /// `height` rows and `width` columns, which with their padding are at most `block_keys`.
  void for_each_block(const void* tensor, const Rect& whole, std::int64_t height,
                      std::int64_t width, const auto& visit) const {
    alignas(cache_line) Key buffer[block_keys<Key>];
    const KeyBlock<Key> keys = {buffer, round_up(std::min(width, whole.columns), max_lanes)};
    const Block loaded = {reinterpret_cast<float*>(buffer), keys.pitch * grid_.width()};
    for (std::int64_t row = 0; row < whole.rows; row += height) {
      for (std::int64_t column = 0; column < whole.columns; column += width) {
        const Rect rect = {whole.row + row, std::min(height, whole.rows - row),
                           whole.column + column, std::min(width, whole.columns - column)};
        const bool in_place = grid_.is_block(rect);
        if (!in_place) grid_.load(tensor, rect, loaded);
        make_(in_place ? grid_.block_at(const_cast<void*>(tensor), rect) : loaded, rect, lanes_,
              order_, keys);
        visit(keys, rect);
      }
    }
  }

  /// Calls `visit(keys, columns)` for consecutive blocks of these columns of one row.
  void for_each_block(const void* tensor, std::int64_t row, Range columns,
                      const auto& visit) const {
    for_each_block(tensor, {row, 1, columns.begin, columns.size()}, 1, block_keys<Key>,
                   [&](KeyBlock<Key> keys, const Rect& rect) {
                     visit(keys.data, Range{rect.column, rect.column + rect.columns});
                   });
  }

 private:
  Lanes lanes_;
  Grid grid_;
  Order order_;
  decltype(KeyKernels<Key>::make) make_;
};

}  // namespace keirin::engines
