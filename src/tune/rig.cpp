#include "src/tune/rig.hpp"

#include <cstring>

#include "src/core/fail.hpp"
#include "src/tune/values.hpp"

namespace keirin::detail {
namespace {

constexpr std::byte poison_byte{0xFF};
/// Small enough for a copy to go through the caches rather than round them.
constexpr std::size_t block_bytes = 65536;

constexpr auto poison_block = [] {
  std::array<std::byte, block_bytes> block{};
  block.fill(poison_byte);
  return block;
}();

void for_each_block(std::byte* begin, std::byte* end, const auto& visit) {
  for (std::size_t done = 0, bytes = end - begin; done < bytes; done += block_bytes) {
    visit(begin + done, std::min(block_bytes, bytes - done));
  }
}

void write_poison(Device& device, std::byte* begin, std::byte* end) {
  for_each_block(begin, end, [&](std::byte* block, std::size_t bytes) {
    device.upload(block, poison_block.data(), bytes);
  });
}

bool holds_poison(Device& device, std::byte* begin, std::byte* end) {
  Bytes copy(block_bytes);
  bool holds = true;
  for_each_block(begin, end, [&](std::byte* block, std::size_t bytes) {
    device.download(copy.data(), block, bytes);
    holds = holds && std::memcmp(copy.data(), poison_block.data(), bytes) == 0;
  });
  return holds;
}

/// Twice the caches, since none of them replaces strictly the oldest line.
std::size_t eviction_bytes(const Venue& venue) {
  const DeviceFacts& facts = venue.device.facts();
  return 2 * (facts.l3_bytes + facts.l2_bytes * venue.threads);
}

}  // namespace

Guarded::Guarded(Device& device, std::size_t bytes)
    : device_(&device), bytes_(bytes), memory_(device.allocate(bytes + 2 * guard_bytes)) {
  poison(0);
}

Bytes Guarded::download() const {
  Bytes copy(bytes_);
  device_->download(copy.data(), data(), bytes_);
  return copy;
}

void Guarded::poison(std::size_t used) const {
  write_poison(*device_, data() - guard_bytes, data());
  write_poison(*device_, data() + used, data() + bytes_ + guard_bytes);
}

bool Guarded::is_poison(std::size_t used) const {
  return holds_poison(*device_, data() - guard_bytes, data()) &&
         holds_poison(*device_, data() + used, data() + bytes_ + guard_bytes);
}

std::size_t Rig::bytes_for(const Problem& problem, const Venue& venue, bool cold_cache) {
  std::size_t total = cold_cache ? eviction_bytes(venue) : 0;
  std::size_t largest = 0;  // The check downloads one buffer at a time.
  for (const Operand& operand : problem.operands) {
    total += 2 * (operand.spec.bytes() + Guarded::guard_bytes);
    largest = std::max(largest, operand.spec.bytes());
  }
  return total + largest;
}

Rig::Rig(const Problem& problem, const Venue& venue, bool cold_cache)
    : problem_(problem), venue_(venue) {
  const auto slots = static_cast<int>(problem.operands.size());
  for (int slot = 0; slot < slots; ++slot) {
    const std::size_t bytes = holder_of(slot) == slot ? problem.operands[slot].spec.bytes() : 0;
    operands_.push_back({Guarded(venue.device, bytes), Bytes(bytes, poison_byte)});
    is_in_place_ = is_in_place_ || holder_of(slot) != slot;
  }
  for (int slot = 0; slot < slots; ++slot) {
    if (problem.operands[slot].access == Access::written) continue;
    fill_input(problem, slot, operands_[holder_of(slot)].initial);
    restore(slot);
  }
  if (cold_cache) eviction_.emplace(venue.device, eviction_bytes(venue));
}

std::byte* Rig::derive(const std::string& key, std::size_t bytes,
                       const std::function<void(std::byte*)>& make) {
  const auto known = derived_.find(key);
  if (!key.empty() && known != derived_.end()) return known->second.data();
  Guarded memory(venue_.device, bytes);
  venue_.device.time([&] { make(memory.data()); });  // Which waits until it is done.
  if (!memory.is_poison(bytes)) fail("wrote outside the weights that it packs");
  return derived_.emplace(key, std::move(memory))->second.data();
}

const Guarded& Rig::workspace(std::size_t bytes) {
  if (!workspace_ || workspace_->bytes() < bytes) workspace_.emplace(venue_.device, bytes);
  return *workspace_;
}

double Rig::time(const Runnable& runnable, int threads, int repeats) {
  std::byte* const memory = workspace(runnable.workspace_bytes).data();
  if (is_in_place_) restore(problem_.slot(Role::result));
  if (eviction_) evict_caches();
  return venue_.device.time([&] {
    for (int repeat = 0; repeat < repeats; ++repeat) runnable.run(memory, threads);
  });
}

void Rig::reset() {
  for (int slot = 0; slot < std::ssize(operands_); ++slot) {
    buffer(slot).poison(buffer(slot).bytes());
    restore(slot);
  }
  for (const auto& [key, memory] : derived_) memory.poison(memory.bytes());
  workspace(0).poison(0);
}

bool Rig::derived_guards_are_intact() const {
  return std::ranges::all_of(
      derived_, [](const auto& entry) { return entry.second.is_poison(entry.second.bytes()); });
}

int Rig::holder_of(int slot) const {
  return problem_.operands[slot].access == Access::overwritten ? problem_.slot(Role::result) : slot;
}

void Rig::restore(int slot) const {
  venue_.device.upload(buffer(slot).data(), initial(slot).data(), initial(slot).size());
}

/// On the host every thread takes part, since each core has caches of its own.
void Rig::evict_caches() const {
  const int threads = venue_.device.facts().host_memory ? venue_.threads : 1;
  const std::size_t share = eviction_->bytes() / threads;
  const Context context{.pool = &venue_.pool, .threads = threads};
  context.parallel_for(threads, [&](std::int64_t task, int /*worker*/) {
    std::byte* const begin = eviction_->data() + task * share;
    write_poison(venue_.device, begin, begin + share);
  });
}

}  // namespace keirin::detail
