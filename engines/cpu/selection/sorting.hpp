// A stable sort of a shortlist. A short one is sorted by counting, in vectors, the keys that come
// before each. A long one takes a radix sort by bytes, from the least significant.
#pragma once

#include <numeric>

#include "engines/cpu/selection/keys.hpp"

namespace keirin::engines {

template <class Key>
class Sorter {
 public:
  explicit Sorter(InstructionSet set)
      : rank_(key_kernels<Key>(set).rank), most_ranked_(most_ranked_vectors * set.lanes()) {}

  /// Sorts the list's positions by their keys, and spoils the keys. `spare` has as much room.
  void operator()(const Shortlist<Key>& list, const Shortlist<Key>& spare) const {
    if (std::is_sorted(list.keys, list.keys + list.size)) return;
    const Key* sorted = spare.positions;
    if (list.size <= most_ranked_) {
      rank_(list.keys, list.size, spare.keys);
      for (std::int64_t index = 0; index < list.size; ++index) {
        spare.positions[spare.keys[index]] = list.positions[index];
      }
    } else {
      sorted = sort_by_bytes(list, spare);
    }
    if (sorted != list.positions) std::copy_n(sorted, list.size, list.positions);
  }

 private:
  /// The two methods take about as long for this many vectors of keys, on Zen 5.
  static constexpr int most_ranked_vectors = 16;
  static constexpr int bytes = sizeof(Key);

  /// Of the key as an unsigned number in the same order.
  static std::uint8_t byte_of(Key key, int byte) {
    return static_cast<std::uint8_t>((key ^ std::numeric_limits<Key>::min()) >> 8 * byte);
  }

  /// Returns the positions of the one of the two lists that ends up sorted.
  static const Key* sort_by_bytes(Shortlist<Key> from, Shortlist<Key> to) {
    const std::int64_t size = from.size;
    std::array<std::array<std::uint32_t, 256>, bytes> counts = {};
    for (const Key key : std::span(from.keys, size)) {
#pragma GCC unroll 8
      for (int byte = 0; byte < bytes; ++byte) ++counts[byte][byte_of(key, byte)];
    }
    for (int byte = 0; byte < bytes; ++byte) {
      auto& next = counts[byte];
      if (next[byte_of(from.keys[0], byte)] == size) continue;  // All keys have that byte.
      std::exclusive_scan(next.begin(), next.end(), next.begin(), std::uint32_t{0});
      for (std::int64_t index = 0; index < size; ++index) {
        const Key key = from.keys[index];
        const std::uint32_t place = next[byte_of(key, byte)]++;
        to.keys[place] = key;
        to.positions[place] = from.positions[index];
      }
      std::swap(from, to);
    }
    return from.positions;
  }

  decltype(KeyKernels<Key>::rank) rank_;
  std::int64_t most_ranked_;
};

}  // namespace keirin::engines
