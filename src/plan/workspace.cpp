#include "src/plan/workspace.hpp"

namespace keirin::detail {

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
