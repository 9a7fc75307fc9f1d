// Copying elements without looking at their values.
#pragma once

#include <cstdint>
#include <span>

namespace keirin::engines {

/// Elements that lie `stride` apart, from the one `offset` elements after `data`.
template <class Void>
struct ElementsOf {
  Void* data = nullptr;
  std::int64_t offset = 0;
  std::int64_t stride = 1;
};

/// Another thread may meanwhile write the other half of a byte that holds a 4-bit element.
void copy_elements(int bits, std::int64_t count, const ElementsOf<const void>& from,
                   const ElementsOf<void>& to);

/// Copies the elements that lie these offsets after `from`.
void pick_elements(int bits, const ElementsOf<const void>& from,
                   std::span<const std::int64_t> offsets, ElementsOf<void> to);

}  // namespace keirin::engines
