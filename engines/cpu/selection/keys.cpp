#include "engines/cpu/selection/keys.hpp"

#include <bit>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/selection/keys.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

template <class Key>
struct Kernels {
  using Keys = hn::Vec<hn::ScalableTag<Key>>;
  using Mask = hn::Mask<hn::ScalableTag<Key>>;
  using Real = hwy::MakeFloat<Key>;
  static constexpr hn::ScalableTag<Key> tag{};
  static constexpr std::int64_t step = hn::MaxLanes(tag);
  static constexpr Key best = std::numeric_limits<Key>::min();
  static constexpr Key worst = std::numeric_limits<Key>::max();

  static HWY_INLINE Keys all(std::int64_t key) { return hn::Set(tag, static_cast<Key>(key)); }
  static HWY_INLINE Keys load(const Key* from) { return hn::LoadU(tag, from); }
  /// In each lane, the counter plus 1 if the mask is set.
  static HWY_INLINE Keys counted(Keys counter, Mask mask) {
    return hn::MaskedAddOr(counter, mask, counter, all(1));
  }
  /// Calls `body(index, mask of the lanes that are below count)` for each vector.
  static HWY_INLINE void for_each(std::int64_t count, const auto& body) {
    std::int64_t index = 0;
#pragma GCC unroll 2
    for (; index + step <= count; index += step) body(index, hn::FirstN(tag, step));
    if (index < count) body(index, hn::FirstN(tag, count - index));
  }
  /// Writes the chosen lanes at `size`, and returns the new size.
  static HWY_INLINE std::int64_t push(const Shortlist<Key>& list, std::int64_t size, Mask chosen,
                                      Keys keys, Keys positions) {
    hn::StoreU(hn::Compress(keys, chosen), tag, list.keys + size);
    hn::StoreU(hn::Compress(positions, chosen), tag, list.positions + size);
    return size + hn::CountTrue(tag, chosen);
  }

  static void make(ConstBlock elements, const Rect& rect, Lanes kind, Order order,
                   KeyBlock<Key> keys) {
    const bool are_floats = kind == Lanes::f32 || kind == Lanes::f64;
    const Key top_bit = kind == Lanes::u32 || kind == Lanes::u64 ? best : 0;
    const Keys inversion = all(order.largest ? ~top_bit : top_bit);
    const Keys nan_key = all(order.nan_wins ? best : worst);
    const Keys infinity = all(std::bit_cast<Key>(std::numeric_limits<Real>::infinity()));
    const auto key_of = [&](Keys bits) KEIRIN_VECTOR_LAMBDA {
      if (!are_floats) return hn::Xor(bits, inversion);
      const Keys magnitude = bits & all(worst);
      const Keys key = hn::MaskedSubOr(magnitude, bits < all(0), all(0), magnitude);
      return hn::IfThenElse(magnitude > infinity, nan_key, hn::Xor(key, inversion));
    };
    const std::int64_t columns = rect.columns;
    for (std::int64_t row = 0; row < rect.rows; ++row) {
      const auto* const from = reinterpret_cast<const Key*>(elements.row(row));
      Key* const to = keys.row(row);
      std::int64_t at = 0;
      for (; at + step <= columns; at += step) hn::StoreU(key_of(load(from + at)), tag, to + at);
      if (at < columns) hn::StoreU(key_of(hn::LoadN(tag, from + at, columns - at)), tag, to + at);
    }
  }

  /// An insertion sort in each lane. From the worst rank up, a leader that the new key beats moves
  /// down by one, and the new key takes the place of the last that moved.
  static void insert(KeyBlock<Key> keys, const Rect& given, const Leaders<Key>& shared) {
    const Rect rect = given;  // The stores cannot alias copies, so those stay in registers.
    const Leaders<Key> leaders = shared;
    for (std::int64_t position = rect.row; position < rect.row + rect.rows; ++position) {
      const std::int64_t lowest = std::min(position, leaders.k - 1);
      // By then most vectors of random keys change nothing, so a branch on that is predictable.
      const bool may_skip = position > 4 * step * leaders.k;
      for (std::int64_t column = 0; column < rect.columns; column += step) {
        const Keys key = load(keys.row(position - rect.row) + column);
        const auto beats = [&](Keys leader) KEIRIN_VECTOR_LAMBDA {
          return leaders.last ? key <= leader : key < leader;
        };
        Key* held_key = leaders.keys.row(lowest) + column;
        Key* held_position = leaders.positions.row(lowest) + column;
        const Mask enters = position < leaders.k ? hn::FirstN(tag, step) : beats(load(held_key));
        if (may_skip && hn::AllFalse(tag, enters)) continue;
        Keys next_key = hn::IfThenElse(enters, key, load(held_key));
        Keys next_position = hn::IfThenElse(enters, all(position), load(held_position));
        for (std::int64_t rank = lowest; rank > 0; --rank) {
          const Keys above_key = load(held_key - leaders.keys.pitch);
          const Keys above_position = load(held_position - leaders.positions.pitch);
          const Mask moves = beats(above_key);
          hn::StoreU(hn::IfThenElse(moves, above_key, next_key), tag, held_key);
          hn::StoreU(hn::IfThenElse(moves, above_position, next_position), tag, held_position);
          next_key = hn::IfThenElse(moves, key, above_key);
          next_position = hn::IfThenElse(moves, all(position), above_position);
          held_key -= leaders.keys.pitch;
          held_position -= leaders.positions.pitch;
        }
        hn::StoreU(next_key, tag, held_key);
        hn::StoreU(next_position, tag, held_position);
      }
    }
  }

  static void append(const Key* keys, Range positions, Shortlist<Key>& shared) {
    Shortlist<Key> list = shared;
    for_each(positions.size(), [&](std::int64_t at, Mask inside) KEIRIN_VECTOR_LAMBDA {
      const Mask chosen = hn::And(inside, load(keys + at) <= all(list.bound));
      if (hn::AllFalse(tag, chosen)) return;
      const Keys where = hn::Iota(tag, 0) + all(positions.begin + at);
      list.size = push(list, list.size, chosen, load(keys + at), where);
    });
    shared.size = list.size;
  }

  /// The smallest and the largest.
  static HWY_INLINE std::pair<Key, Key> extremes(const Key* keys, std::int64_t count) {
    Keys low = all(worst);
    Keys high = all(best);
    for_each(count, [&](std::int64_t at, Mask inside) KEIRIN_VECTOR_LAMBDA {
      low = hn::MaskedMinOr(low, inside, low, load(keys + at));
      high = hn::MaskedMaxOr(high, inside, high, load(keys + at));
    });
    return {hn::ReduceMin(tag, low), hn::ReduceMax(tag, high)};
  }

  /// The k best are all that are below the cut, and the first `ties` that are equal to it.
  struct Cut {
    Key key;
    std::int64_t ties;
  };

  /// Bisects the range of the keys. Unlike quickselect, it takes no longer on any order of them.
  static Cut find_cut(const Key* keys, std::int64_t size, std::int64_t k) {
    auto [low, high] = extremes(keys, size);
    std::int64_t below_low = 0;
    while (low < high) {
      const Key middle = std::midpoint(low, high);
      Keys counter = all(0);
      for_each(size, [&](std::int64_t at, Mask inside) KEIRIN_VECTOR_LAMBDA {
        counter = counted(counter, hn::And(inside, load(keys + at) <= all(middle)));
      });
      const std::int64_t count = hn::ReduceSum(tag, counter);
      if (count == k) return {middle, k};
      if (count < k) {
        low = middle + 1;
        below_low = count;
      } else {
        high = middle;
      }
    }
    return {low, k - below_low};
  }

  static void prune(Shortlist<Key>& shared, std::int64_t k) {
    const Shortlist<Key> list = shared;
    Cut cut = find_cut(list.keys, list.size, k);
    std::int64_t size = 0;
    for_each(list.size, [&](std::int64_t at, Mask inside) KEIRIN_VECTOR_LAMBDA {
      const Keys keys = load(list.keys + at);
      const Keys positions = load(list.positions + at);
      Mask tied = hn::And(inside, keys == all(cut.key));
      if (static_cast<std::int64_t>(hn::CountTrue(tag, tied)) > cut.ties) {
        const Key first_dropped = hn::ExtractLane(hn::Compress(positions, tied), cut.ties);
        tied = hn::And(tied, positions < all(first_dropped));
      }
      cut.ties -= hn::CountTrue(tag, tied);
      size = push(list, size, hn::Or(hn::And(inside, keys < all(cut.key)), tied), keys, positions);
    });
    shared.size = size;
    shared.bound = cut.key == best ? best : cut.key - 1;
  }

  static std::int64_t find_best(const Key* keys, std::int64_t count, bool last) {
    const Keys smallest = all(extremes(keys, count).first);
    if (last) {
      for (std::int64_t at = (count - 1) / step * step;; at -= step) {
        const Mask found = hn::And(hn::FirstN(tag, count - at), load(keys + at) == smallest);
        if (!hn::AllFalse(tag, found)) return at + hn::FindKnownLastTrue(tag, found);
      }
    }
    for (std::int64_t at = 0;; at += step) {
      const Mask found = load(keys + at) == smallest;
      if (!hn::AllFalse(tag, found)) return at + hn::FindKnownFirstTrue(tag, found);
    }
  }

  static std::int64_t find_nonzero(const Key* keys, std::int64_t count, Key* indices) {
    std::int64_t size = 0;
    for_each(count, [&](std::int64_t at, Mask inside) KEIRIN_VECTOR_LAMBDA {
      const Mask chosen = hn::And(inside, load(keys + at) != all(0));
      hn::StoreU(hn::Compress(hn::Iota(tag, 0) + all(at), chosen), tag, indices + size);
      size += hn::CountTrue(tag, chosen);
    });
    return size;
  }

  static void rank(const Key* keys, std::int64_t count, Key* ranks) {
    for (std::int64_t at = 0; at < count; at += step) {
      const Keys own = load(keys + at);
      const Keys indices = hn::Iota(tag, 0) + all(at);
      Keys ahead = all(0);
      std::int64_t other = 0;
      for (; other < at; ++other) ahead = counted(ahead, all(keys[other]) <= own);
      for (; other < std::min(count, at + step); ++other) {
        const Mask wins_tie = hn::And(all(keys[other]) == own, all(other) < indices);
        ahead = counted(ahead, hn::Or(all(keys[other]) < own, wins_tie));
      }
      for (; other < count; ++other) ahead = counted(ahead, all(keys[other]) < own);
      hn::StoreU(ahead, tag, ranks + at);
    }
  }

  static constexpr KeyKernels<Key> table = {make,      insert,       append, prune,
                                            find_best, find_nonzero, rank};
};

template <class Key>
constexpr KeyKernels<Key> key_table = Kernels<Key>::table;

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

template <class Key>
const KeyKernels<Key>& key_kernels(InstructionSet set) {
  return *KEIRIN_DISPATCH(set, key_table<Key>);
}

template const KeyKernels<std::int32_t>& key_kernels(InstructionSet);
template const KeyKernels<std::int64_t>& key_kernels(InstructionSet);

}  // namespace keirin::engines
#endif
