// Which memory a buffer's elements take, and whether two buffers share any.
#pragma once

#include <keirin/tensor.hpp>
#include <vector>

namespace keirin::detail {

/// A run of adjacent elements, repeated along some axes. Distances are in nibbles, the size of the
/// smallest element. For example, 3 columns of a matrix of 5 by 10 bytes are a run of 6 nibbles,
/// and one axis of stride 20 whose last index is 4.
struct Footprint {
  struct Axis {
    std::int64_t stride;
    std::int64_t last_index;
  };

  std::int64_t run = 0;         ///< 0 for an empty buffer.
  std::int64_t reach = 0;       ///< From the first element to the end of the last.
  std::vector<Axis> axes = {};  ///< The outermost first. A dense buffer has none.
  bool is_written = false;
  int alias = -1;  ///< Another buffer, which may be at the very same address.
};

Footprint footprint_of(const TensorSpec& spec, bool is_written);

/// Two buffers, by their positions. The first is written.
struct Overlap {
  int written;
  int other;
};

/// Finds a written buffer that shares an element with another. Each has its address in `bases`.
/// It allocates nothing, but takes 24 bytes of stack for each buffer.
std::optional<Overlap> find_overlap(std::span<const Footprint> footprints, std::byte* const* bases);

}  // namespace keirin::detail
