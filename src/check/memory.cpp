#include "src/check/memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace keirin::detail {
namespace {

/// Small enough for a copy to go through the caches rather than round them.
constexpr std::size_t block_bytes = 65536;

constexpr auto nan_block = [] {
  std::array<std::byte, block_bytes> block{};
  block.fill(std::byte{0xFF});
  return block;
}();

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// Host memory between two unmapped pages. It touches the first, or for `Fence::after` the second.
std::shared_ptr<void> allocate_fenced(std::size_t bytes, Fence fence) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t usable = round_up(bytes, page);
  const std::size_t total = page + usable + page;
  void* const address = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  std::shared_ptr<void> mapping(address, [total](void* mapped) { munmap(mapped, total); });
  std::byte* const first = static_cast<std::byte*>(address) + page;
  if (mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return {std::move(mapping), fence == Fence::after ? first + usable - bytes : first};
}

Bytes poison_for(const std::byte* address, std::size_t count, Poison poison) {
  Bytes bytes(count);
  auto next = reinterpret_cast<std::uintptr_t>(address);
  for (std::byte& byte : bytes) byte = poison.at(next++);
  return bytes;
}

}  // namespace

Poison output_poison(Type type) {
  switch (type) {
    case f64:
      return {0xFFF7'FFFF'FFFF'FFFF};
    case f32:
      return {0xFFBF'FFFF'FFBF'FFFF};
    case bf16:
      return {0xFFBF'FFBF'FFBF'FFBF};
    case f16:
      return {0xFDFF'FDFF'FDFF'FDFF};
    default:
      return {0xA5A5'A5A5'A5A5'A5A5};
  }
}

void fill_with_nan(Device& device, std::byte* begin, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += block_bytes) {
    device.upload(begin + done, nan_block.data(), std::min(block_bytes, bytes - done));
  }
}

std::optional<std::int64_t> first_difference(Device& device, const std::byte* memory,
                                             std::span<const std::byte> bytes) {
  Bytes block;
  for (std::size_t done = 0; done < bytes.size(); done += block_bytes) {
    block.resize(std::min(block_bytes, bytes.size() - done));
    device.download(block.data(), memory + done, block.size());
    if (std::memcmp(block.data(), &bytes[done], block.size()) == 0) continue;
    return std::ranges::mismatch(block, bytes.subspan(done)).in2 - bytes.begin();
  }
  return std::nullopt;
}

GuardedMemory::GuardedMemory(Device& device, const TensorSpec& spec, Poison poison,
                             const Placement& placement)
    : device_(&device), bytes_(spec.bytes()) {
  const Fence fence = device.facts().host_memory ? placement.fence : Fence::none;
  const int element_bytes = (bits_of(spec.type) + 7) / 8;
  const std::size_t alignment = std::max(spec.alignment, element_bytes);
  const std::size_t guard = round_up(placement.guard_bytes, Device::allocation_alignment);
  std::size_t before = fence == Fence::before ? 0 : guard;
  const std::size_t after = fence == Fence::after ? round_up(bytes_, alignment) - bytes_ : guard;
  if (fence <= Fence::around && spec.alignment <= element_bytes) {
    before += placement.skew * alignment;
  }
  const std::size_t total = before + bytes_ + after;
  allocation_ = fence == Fence::none ? device.allocate(total) : allocate_fenced(total, fence);
  data_ = static_cast<std::byte*>(allocation_.get()) + before;
  guard_before_ = poison_for(data_ - before, before, poison);
  guard_after_ = poison_for(data_ + bytes_, after, poison);
  restore_guards();
}

GuardedMemory::GuardedMemory(Device& device, std::size_t bytes, const Placement& placement)
    : GuardedMemory(device, {u8, {static_cast<std::int64_t>(bytes)}, {1}}, output_poison(f32),
                    placement) {
  fill_with_nan(device, data_, bytes_);
}

void GuardedMemory::restore_guards() const {
  const std::size_t before = guard_before_.size();
  const std::size_t after = guard_after_.size();
  if (before > 0) device_->upload(data_ - before, guard_before_.data(), before);
  if (after > 0) device_->upload(data_ + bytes_, guard_after_.data(), after);
}

void GuardedMemory::check_guards(std::string_view name, Findings& findings) const {
  const auto check = [&](std::int64_t start, const Bytes& guard) {
    if (const auto byte = first_difference(*device_, data_ + start, guard)) {
      findings.add_fault(fmt::format("wrote outside {}, at byte {}", name, start + *byte));
    }
  };
  check(-std::ssize(guard_before_), guard_before_);
  check(static_cast<std::int64_t>(bytes_), guard_after_);
}

}  // namespace keirin::detail
