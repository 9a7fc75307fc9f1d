#include "src/plan/workspace.hpp"

#include <algorithm>
#include <limits>

namespace keirin::detail {

std::size_t assign_offsets(std::span<Lifetime> lifetimes) {
  std::vector<const Lifetime*> alive;  // By offset.
  std::size_t total = 0;
  for (Lifetime& lifetime : lifetimes) {
    if (lifetime.bytes == 0) continue;
    std::erase_if(alive, [&](const Lifetime* other) { return other->last < lifetime.first; });
    // The tightest gap that fits, else the top.
    auto above = alive.end();
    std::size_t tightest = std::numeric_limits<std::size_t>::max();
    std::size_t free_from = 0;
    for (auto other = alive.begin(); other != alive.end(); ++other) {
      const std::size_t gap = (*other)->offset - free_from;
      if (gap >= lifetime.bytes && gap < tightest) {
        tightest = gap;
        above = other;
        lifetime.offset = free_from;
      }
      free_from = (*other)->offset + aligned_size((*other)->bytes);
    }
    if (above == alive.end()) lifetime.offset = free_from;
    alive.insert(above, &lifetime);
    total = std::max(total, lifetime.offset + lifetime.bytes);
  }
  return total;
}

WorkspaceLender::~WorkspaceLender() {
  for (std::atomic<Block*>& slot : idle_) delete slot.load();
}

WorkspaceLender::Loan WorkspaceLender::borrow(std::size_t bytes, void* stream) {
  for (std::atomic<Block*>& slot : idle_) {
    if (slot.load(std::memory_order_relaxed) == nullptr) continue;
    Loan loan(slot.exchange(nullptr), {this});
    if (!loan || loan->stream != stream) continue;
    if (loan->bytes >= bytes) return loan;
    delete loan.release();  // A larger one takes its place.
    break;
  }
  return Loan(new Block{device_->allocate(bytes), bytes, stream}, {this});
}

void WorkspaceLender::keep(Block* block) {
  for (std::atomic<Block*>& slot : idle_) {
    Block* vacant = nullptr;
    if (slot.compare_exchange_strong(vacant, block)) return;
  }
  delete block;
}

}  // namespace keirin::detail
