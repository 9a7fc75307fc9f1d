// Threads of a block that combine their values, in an order that is the same on every run.
#pragma once

#include "engines/cuda/kernels/device/hardware.hpp"

namespace keirin::cuda_plugin::kernels {

/// `size` threads that are `spacing` apart. Both are powers of two, and such teams fill the block.
struct Team {
  int size = 1;
  int spacing = 1;

  KEIRIN_DEVICE int span() const { return size * spacing; }
  KEIRIN_DEVICE int rank_of(int thread) const { return (thread & (span() - 1)) >> log2(spacing); }
  /// The spans of all blocks are numbered in order.
  KEIRIN_DEVICE std::int64_t span_of(const Block& block, int thread) const {
    return (block.index * block_threads + thread) >> log2(span());
  }

  /// Leaves each thread with the combination of its team's values: by shuffles within a warp, and
  /// through shared memory between warps.
  template <class T, class Combine>
  KEIRIN_DEVICE void reduce(const Block& block, PerThread<T>& values,
                            const Combine& combine) const {
    int distance = spacing;
    KEIRIN_ROLL
    for (; distance < span() && distance < warp_threads; distance *= 2) {
      PerThread<T> others = block.exchange(values, distance);
      block.each([&](int thread) { values[thread] = combine(values[thread], others[thread]); });
    }
    if (distance >= span()) return;
    const auto& all = block.share<std::array<T, block_threads>>(
        [&](int thread, auto& shared) { shared[thread] = values[thread]; });
    block.each([&](int thread) {
      const int first = thread & ~(span() - distance);
      values[thread] = all[first];
      KEIRIN_ROLL
      for (int other = first + distance; other < first + span(); other += distance) {
        values[thread] = combine(values[thread], all[other]);
      }
    });
  }

 private:
  /// Of a power of two, from the exponent of its float.
  KEIRIN_DEVICE static int log2(int power) {
    return (std::bit_cast<int>(static_cast<float>(power)) >> 23) - 127;
  }
};

}  // namespace keirin::cuda_plugin::kernels
