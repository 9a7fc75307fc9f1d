#include "engines/cpu/simd/elements.hpp"

#include <atomic>
#include <cstddef>
#include <cstring>

namespace keirin::engines {
namespace {

template <std::int64_t size>
void copy_sized(std::int64_t count, ElementsOf<const void> from, ElementsOf<void> to) {
  const std::byte* source = static_cast<const std::byte*>(from.data) + from.offset * size;
  std::byte* destination = static_cast<std::byte*>(to.data) + to.offset * size;
  if (from.stride == 1 && to.stride == 1) {
    std::memmove(destination, source, count * size);
    return;
  }
  for (std::int64_t index = 0; index < count; ++index) {
    std::memmove(destination + index * to.stride * size, source + index * from.stride * size, size);
  }
}

template <std::int64_t size>
void pick_sized(const ElementsOf<const void>& from, std::span<const std::int64_t> offsets,
                const ElementsOf<void>& to) {
  const std::byte* const source = static_cast<const std::byte*>(from.data) + from.offset * size;
  std::byte* const destination = static_cast<std::byte*>(to.data) + to.offset * size;
  const std::int64_t step = to.stride * size;
  const std::int64_t count = std::ssize(offsets);
#pragma GCC unroll 4
  for (std::int64_t index = 0; index < count; ++index) {
    std::memcpy(destination + index * step, source + offsets[index] * size, size);
  }
}

int read_nibble(const ElementsOf<const void>& from, std::int64_t index) {
  const std::int64_t offset = from.offset + index * from.stride;
  return static_cast<const std::uint8_t*>(from.data)[offset >> 1] >> (offset & 1) * 4 & 15;
}

/// Writes a byte plainly when both of its halves are ours, and atomically otherwise.
void copy_nibbles(std::int64_t count, ElementsOf<const void> from, ElementsOf<void> to) {
  std::int64_t index = 0;
  if (from.stride == 1 && to.stride == 1 && from.offset % 2 == 0 && to.offset % 2 == 0) {
    copy_sized<1>(count / 2, {from.data, from.offset / 2}, {to.data, to.offset / 2});
    index = count / 2 * 2;
  }
  for (; index < count; ++index) {
    const std::int64_t offset = to.offset + index * to.stride;
    std::uint8_t& byte = static_cast<std::uint8_t*>(to.data)[offset >> 1];
    const int value = read_nibble(from, index);
    const int shift = static_cast<int>(offset & 1) * 4;
    if (shift == 0 && to.stride == 1 && index + 1 < count) {
      byte = static_cast<std::uint8_t>(value | read_nibble(from, ++index) << 4);
    } else {
      const std::atomic_ref<std::uint8_t> shared(byte);
      const int change = (shared.load(std::memory_order_relaxed) >> shift & 15) ^ value;
      shared.fetch_xor(static_cast<std::uint8_t>(change << shift), std::memory_order_relaxed);
    }
  }
}

}  // namespace

void copy_elements(int bits, std::int64_t count, const ElementsOf<const void>& from,
                   const ElementsOf<void>& to) {
  if (bits == 32) return copy_sized<4>(count, from, to);
  if (bits == 16) return copy_sized<2>(count, from, to);
  if (bits == 8) return copy_sized<1>(count, from, to);
  if (bits == 64) return copy_sized<8>(count, from, to);
  copy_nibbles(count, from, to);
}

void pick_elements(int bits, const ElementsOf<const void>& from,
                   std::span<const std::int64_t> offsets, ElementsOf<void> to) {
  if (bits == 64) return pick_sized<8>(from, offsets, to);
  if (bits == 32) return pick_sized<4>(from, offsets, to);
  if (bits == 16) return pick_sized<2>(from, offsets, to);
  if (bits == 8) return pick_sized<1>(from, offsets, to);
  for (const std::int64_t offset : offsets) {
    copy_elements(bits, 1, {from.data, from.offset + offset}, to);
    to.offset += to.stride;
  }
}

}  // namespace keirin::engines
