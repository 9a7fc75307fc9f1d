// Lending workspaces to runs.
#pragma once

#include <array>
#include <atomic>
#include <keirin/device.hpp>
#include <set>

#include "src/core/fork.hpp"

namespace keirin::detail {

constexpr std::size_t aligned_size(std::size_t bytes) {
  constexpr std::size_t unit = Device::allocation_alignment;
  return (bytes + unit - 1) / unit * unit;
}

/// A size that has grown will likely grow again. With this room it is seldom allocated anew.
constexpr std::size_t with_headroom(std::size_t bytes) { return bytes + bytes / 4; }
/// Adds that room to `bytes`, unless there is only enough memory without it.
std::shared_ptr<void> allocate_with_headroom(Device& device, std::size_t& bytes);

/// Shared by all the plans of a runtime, so it keeps one block for each run that was under way at
/// one time, however many plans there are. Borrowing and giving back take no lock.
class WorkspaceLender {
 public:
  struct Block {
    std::shared_ptr<void> memory;
    std::size_t bytes;
    std::size_t most_used;  ///< By any run so far.
    std::uint64_t stream;   ///< Which may still be using it, so no other stream gets it.
  };
  struct GiveBack {
    WorkspaceLender* lender;
    void operator()(Block* block) const { lender->keep(block); }
  };
  using Loan = std::unique_ptr<Block, GiveBack>;

  explicit WorkspaceLender(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  ~WorkspaceLender();

  /// Says that a plan may borrow so much, for as long as the result lives. No block is kept of
  /// which more has been used than any claim. The result must not outlive the lender.
  std::shared_ptr<const void> claim(std::size_t bytes);
  /// `handle` is the stream's. With `may_grow`, a block that replaces a smaller one gets headroom.
  Loan borrow(std::size_t bytes, void* handle, bool may_grow);
  void free_idle() { free_beyond(0); }

 private:
  /// More runs at once than this still work, but allocate.
  static constexpr std::size_t most_kept = 256;
  /// A stream may end without notice, so beyond this many, a new one's block replaces another's.
  static constexpr int most_idle_streams = 64;

  using Claims = std::multiset<std::size_t>;

  void withdraw(Claims::iterator claim);
  void keep(Block* block);
  /// Takes the slots in turn, so that the blocks of ended streams all go in the end.
  void free_one();
  void free_beyond(std::size_t bytes);

  std::shared_ptr<Device> device_;
  std::array<std::atomic<Block*>, most_kept> idle_ = {};
  std::atomic<std::size_t> next_to_free_ = 0;
  BriefMutex claims_mutex_;
  Claims claims_;
  std::atomic<std::size_t> largest_claim_ = 0;
};

}  // namespace keirin::detail
