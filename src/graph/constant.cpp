#include "src/graph/constant.hpp"

#include <cstring>

#include "src/core/fail.hpp"
#include "src/core/pages.hpp"

namespace keirin {
namespace detail {
namespace {

std::uint64_t new_id() {
  static std::atomic<std::uint64_t> next = 1;
  return next++;
}

void check_data(const void* data, std::size_t bytes) {
  if (data == nullptr && bytes > 0) fail("constant: {} bytes of data are null", bytes);
}

}  // namespace

ConstantData::ConstantData(std::shared_ptr<const void> memory, std::size_t bytes, bool is_owned)
    : id(new_id()),
      bytes(bytes),
      may_give_up(is_owned && bytes >= fewest_mapped_bytes),
      kept_(std::move(memory)),
      current_(kept_) {}

Constant ConstantData::make(std::shared_ptr<const void> memory, std::size_t bytes, bool is_owned) {
  return Constant(std::make_shared<ConstantData>(std::move(memory), bytes, is_owned));
}

std::shared_ptr<const void> ConstantData::borrow(const Context& context) {
  if (!may_give_up) return kept_;
  const std::lock_guard turn(restoring_);
  std::unique_lock lock(mutex_);
  if (std::shared_ptr<const void> memory = current_.lock()) return memory;
  const std::shared_ptr<const Restorer> restorer = restorer_;
  lock.unlock();
  const std::shared_ptr<void> memory = allocate_weights(bytes);
  (*restorer)(memory.get(), context);
  const std::lock_guard again(mutex_);
  current_ = memory;
  return memory;
}

const void* ConstantData::pin() {
  if (!may_give_up) return kept_.get();
  const std::shared_ptr<const void> memory = borrow();
  std::shared_ptr<const Restorer> dropped;  // After the lock is released: freeing takes others.
  const std::lock_guard lock(mutex_);
  is_pinned_ = true;
  kept_ = memory;
  restorer_.swap(dropped);
  return memory.get();
}

void ConstantData::give_up(Restorer restorer) {
  if (!may_give_up) return;
  // These two take what is dropped out of the lock.
  auto other = std::make_shared<const Restorer>(std::move(restorer));
  std::shared_ptr<const void> nothing;
  const std::lock_guard lock(mutex_);
  if (is_pinned_) return;
  if (!restorer_) restorer_.swap(other);
  kept_.swap(nothing);
}

bool ConstantData::is_aligned_to(std::size_t alignment) const {
  if (may_give_up) return Device::allocation_alignment % alignment == 0;
  return reinterpret_cast<std::uintptr_t>(kept_.get()) % alignment == 0;
}

}  // namespace detail

Constant Constant::make(std::size_t bytes, const std::function<void(void*)>& write) {
  std::shared_ptr<void> memory = detail::allocate_weights(bytes);
  write(memory.get());
  return detail::ConstantData::make(std::move(memory), bytes, /*is_owned=*/true);
}

Constant Constant::copy(const void* data, std::size_t bytes) {
  detail::check_data(data, bytes);
  return make(bytes, [&](void* memory) {
    if (bytes > 0) std::memcpy(memory, data, bytes);
  });
}

Constant Constant::borrow(const void* data, std::size_t bytes,
                          const std::shared_ptr<const void>& keep_alive) {
  detail::check_data(data, bytes);
  return detail::ConstantData::make({keep_alive, data}, bytes, /*is_owned=*/false);
}

std::uint64_t Constant::id() const { return data_->id; }
const void* Constant::data() const { return data_->pin(); }
std::size_t Constant::bytes() const { return data_->bytes; }

}  // namespace keirin
