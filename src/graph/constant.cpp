#include "src/graph/constant.hpp"

#include <atomic>
#include <cstring>
#include <new>

#include "src/core/fail.hpp"

namespace keirin {
namespace {

/// A cache line, and the widest vector.
constexpr std::align_val_t constant_alignment{64};

void check_data(const void* data, std::size_t bytes) {
  if (data == nullptr && bytes > 0) fail("constant: {} bytes of data are null", bytes);
}

}  // namespace

Constant detail::ConstantData::of(std::shared_ptr<const void> memory, std::size_t bytes) {
  static std::atomic<std::uint64_t> next_id = 1;
  return Constant(
      std::make_shared<ConstantData>(ConstantData{std::move(memory), bytes, next_id++}));
}

Constant Constant::make(std::size_t bytes, const std::function<void(void*)>& write) {
  void* const memory = operator new(bytes, constant_alignment, std::nothrow);
  if (memory == nullptr) fail(ErrorCode::out_of_memory, "constant: no room for {} bytes", bytes);
  std::shared_ptr<void> owned(memory, [](void* it) { operator delete(it, constant_alignment); });
  write(memory);
  return detail::ConstantData::of(std::move(owned), bytes);
}

Constant Constant::copy(const void* data, std::size_t bytes) {
  check_data(data, bytes);
  return make(bytes, [&](void* memory) {
    if (bytes > 0) std::memcpy(memory, data, bytes);
  });
}

Constant Constant::borrow(const void* data, std::size_t bytes,
                          const std::shared_ptr<const void>& keep_alive) {
  check_data(data, bytes);
  return detail::ConstantData::of({keep_alive, data}, bytes);
}

std::uint64_t Constant::id() const { return data_->id; }
const void* Constant::data() const { return data_->memory.get(); }
std::size_t Constant::bytes() const { return data_->bytes; }

}  // namespace keirin
