// Sharing one workspace among a plan's intermediates.
#pragma once

#include <cstddef>
#include <span>

namespace keirin::detail {

struct Lifetime {
  std::size_t bytes = 0;
  int first = 0;  ///< The first and last calls that touch it.
  int last = 0;
  std::size_t offset = 0;
};

/// Gives aligned offsets so that buffers that are alive together do not overlap, and returns the
/// bytes that they span. They come in the order of `first`, and none is empty. It does not search
/// for an arrangement that would save no more than `slack` bytes.
std::size_t assign_offsets(std::span<Lifetime> lifetimes, std::size_t slack);

}  // namespace keirin::detail
