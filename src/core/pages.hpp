// Host memory for weights, which are large, live long and are read from end to end.
#pragma once

#include <memory>

namespace keirin::detail {

/// A block of this size or more goes back to the system as soon as it is freed.
inline constexpr std::size_t fewest_mapped_bytes = std::size_t{64} << 10;

/// Aligned to `Device::allocation_alignment`. It throws an Error if there is no room.
std::shared_ptr<void> allocate_weights(std::size_t bytes);

}  // namespace keirin::detail
