#include "src/model/outputs.hpp"

#include "src/plan/workspace.hpp"

namespace keirin::detail {
namespace {

/// malloc does well with less.
constexpr std::size_t fewest_pooled_bytes = std::size_t{16} << 10;
/// The pool holds the outputs of so many calls like the last one, at most.
constexpr std::size_t calls_kept = 2;

}  // namespace

std::vector<Array> OutputPool::allocate(std::span<const TensorSpec> specs, Device& device) {
  std::vector<Blocks> taken(specs.size());
  const bool sizes_change = take_idle(specs, taken);
  std::vector<Array> arrays;
  arrays.reserve(specs.size());
  for (const TensorSpec& spec : specs) {
    std::size_t bytes = spec.bytes();
    Blocks& block = taken[arrays.size()];
    if (bytes < fewest_pooled_bytes) {
      arrays.push_back({spec, device.allocate(bytes)});
      continue;
    }
    if (block.empty()) {
      std::shared_ptr<void> memory =
          sizes_change ? allocate_with_headroom(device, bytes) : device.allocate(bytes);
      block.push_back({std::move(memory), bytes});
    }
    void* const address = block.front().memory.get();
    auto give_back = [pool = weak_from_this(), block = std::move(block)](void* /*memory*/) mutable {
      if (const std::shared_ptr<OutputPool> alive = pool.lock()) alive->keep(std::move(block));
      block.clear();
    };
    arrays.push_back({spec, {address, std::move(give_back)}});
  }
  return arrays;
}

void OutputPool::free_idle() {
  Blocks freed;  // After the lock is released.
  const std::lock_guard lock(mutex_);
  freed.swap(idle_);
  idle_bytes_ = 0;
}

bool OutputPool::take_idle(std::span<const TensorSpec> specs, std::vector<Blocks>& taken) {
  std::unique_lock lock(mutex_);
  bool lacks_one = false;
  most_idle_bytes_ = 0;
  for (std::size_t output = 0; output < specs.size(); ++output) {
    const std::size_t bytes = specs[output].bytes();
    if (bytes < fewest_pooled_bytes) continue;
    most_idle_bytes_ += calls_kept * with_headroom(bytes);
    const auto found = std::ranges::find_if(idle_, [&](const Block& block) {
      return bytes <= block.bytes && block.bytes <= with_headroom(bytes);
    });
    if (found == idle_.end()) {
      lacks_one = true;
      continue;
    }
    idle_bytes_ -= found->bytes;
    taken[output].splice(taken[output].end(), idle_, found);
  }
  // Idle blocks must not add to the peak of memory while new ones are made.
  const bool has_useless = !idle_.empty() && (lacks_one || idle_bytes_ > most_idle_bytes_);
  lock.unlock();
  if (has_useless) free_idle();
  return has_useless;
}

void OutputPool::keep(Blocks block) {
  const std::lock_guard lock(mutex_);
  if (idle_bytes_ + block.front().bytes > most_idle_bytes_) return;
  idle_bytes_ += block.front().bytes;
  idle_.splice(idle_.end(), block);
}

}  // namespace keirin::detail
