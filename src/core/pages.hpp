// Host memory for weights and for a State's caches, which are large, live long and are read from
// end to end.
#pragma once

#include <array>
#include <memory>
#include <span>

namespace keirin::detail {

/// A block of this size or more goes back to the system as soon as it is freed.
inline constexpr std::size_t fewest_mapped_bytes = std::size_t{64} << 10;

/// Aligned to `Device::allocation_alignment`. It throws an Error if there is no room.
std::shared_ptr<void> allocate_weights(std::size_t bytes);

/// While one lives, the last few blocks that its thread has freed wait to be allocated again. Each
/// weight is then packed into the memory of an earlier one of its size, and takes no page faults.
class WeightRecycler {
 public:
  using Pages = std::span<std::byte>;

  WeightRecycler();
  WeightRecycler(const WeightRecycler&) = delete;
  WeightRecycler& operator=(const WeightRecycler&) = delete;
  ~WeightRecycler();

  void keep(Pages pages);
  /// Empty if none has this length.
  Pages take(std::size_t length);
  void release();

 private:
  /// A network's layers repeat, and each has weights of only a few sizes. The newest come first.
  std::array<Pages, 4> spare_;
  WeightRecycler* outer_;
};

}  // namespace keirin::detail
