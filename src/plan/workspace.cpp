#include "src/plan/workspace.hpp"

namespace keirin::detail {

std::shared_ptr<void> allocate_with_headroom(Device& device, std::size_t& bytes) try {
  std::shared_ptr<void> memory = device.allocate(with_headroom(bytes));
  bytes = with_headroom(bytes);
  return memory;
} catch (const Error&) {
  return device.allocate(bytes);
}

WorkspaceLender::~WorkspaceLender() {
  for (std::atomic<Block*>& slot : idle_) delete slot.load();
}

std::shared_ptr<const void> WorkspaceLender::claim(std::size_t bytes) {
  std::unique_lock lock(claims_mutex_);
  const auto claim = claims_.insert(bytes);
  largest_claim_ = *claims_.rbegin();
  lock.unlock();
  return {this, [this, claim](const void* /*lender*/) { withdraw(claim); }};
}

void WorkspaceLender::withdraw(Claims::iterator claim) {
  std::unique_lock lock(claims_mutex_);
  claims_.erase(claim);
  const std::size_t largest = claims_.empty() ? 0 : *claims_.rbegin();
  const bool shrinks = largest_claim_.exchange(largest) > largest;
  lock.unlock();
  if (shrinks) free_beyond(largest_claim_);
}

WorkspaceLender::Loan WorkspaceLender::borrow(std::size_t bytes, void* handle, bool may_grow) {
  const std::uint64_t stream = device_->identity_of(handle);
  bool grows = false;
  int others = 0;
  for (std::atomic<Block*>& slot : idle_) {
    if (slot.load(std::memory_order_relaxed) == nullptr) continue;
    Loan loan(slot.exchange(nullptr), {this});
    if (!loan) continue;
    if (loan->stream != stream) {
      ++others;
      continue;
    }
    loan->most_used = std::max(loan->most_used, bytes);
    if (loan->bytes >= bytes) return loan;
    delete loan.release();  // A larger one takes its place.
    grows = may_grow;
    others = 0;
    break;
  }
  if (others >= most_idle_streams) free_one();
  Block block{nullptr, bytes, bytes, stream};
  block.memory = grows ? allocate_with_headroom(*device_, block.bytes) : device_->allocate(bytes);
  return Loan(new Block(std::move(block)), {this});
}

void WorkspaceLender::keep(Block* block) {
  const std::size_t bytes = block->most_used;
  for (std::atomic<Block*>& slot : idle_) {
    Block* vacant = nullptr;
    if (!slot.compare_exchange_strong(vacant, block)) continue;
    // Only now, or a claim that went in between would leave the block behind.
    if (bytes > largest_claim_) free_beyond(largest_claim_);
    return;
  }
  delete block;
}

void WorkspaceLender::free_one() {
  for (std::size_t tried = 0; tried < most_kept; ++tried) {
    if (std::unique_ptr<Block>(idle_[next_to_free_++ % most_kept].exchange(nullptr))) return;
  }
}

void WorkspaceLender::free_beyond(std::size_t bytes) {
  for (std::atomic<Block*>& slot : idle_) {
    if (slot == nullptr) continue;
    Loan loan(slot.exchange(nullptr), {this});
    if (loan && loan->most_used > bytes) delete loan.release();
  }
}

}  // namespace keirin::detail
