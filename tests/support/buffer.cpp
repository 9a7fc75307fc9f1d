#include "tests/support/buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

namespace keirin::test {
namespace {

constexpr std::byte poison{0xff};
/// Several of the widest vectors, and an alignment that suits them all.
constexpr std::size_t guard_bytes = 256;

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

Values listed(std::vector<double> values) {
  return [values = std::move(values)](std::int64_t position) { return values.at(position); };
}

Values all_equal(double value) {
  return [value](std::int64_t /*position*/) { return value; };
}

Values uniform(double low, double high, std::uint64_t seed) {
  return [=](std::int64_t position) {
    std::uint64_t bits = (seed << 32) + seed + position + 1;
    for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 29)) * 0x9e3779b97f4a7c15;
    return low + (high - low) * 0x1p-53 * static_cast<double>(bits >> 11);
  };
}

Buffer::Buffer(const TensorSpec& spec, int skew, Fence fence) : spec_(spec) {
  const std::size_t element_bytes = (bits_of(spec.type) + 7) / 8;
  start_ =
      fence == Fence::before ? 0 : guard_bytes + (fence == Fence::none ? skew * element_bytes : 0);
  const std::size_t size =
      start_ + (fence == Fence::after ? round_up(spec.bytes(), std::max(spec.alignment, 1))
                                      : spec.bytes() + guard_bytes);
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t usable = round_up(size, page);
  const std::size_t total = page + usable + page;
  void* const address = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  mapping_.reset(address, [total](void* mapped) { munmap(mapped, total); });
  std::byte* const first = static_cast<std::byte*>(address) + page;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  bytes_ = {fence == Fence::after ? first + usable - size : first, size};
  std::ranges::fill(bytes_, poison);
}

Buffer::Buffer(const TensorSpec& spec, const Values& values, int skew, Fence fence)
    : Buffer(spec, skew, fence) {
  for (std::int64_t position = 0, count = spec.elements(); position < count; ++position) {
    write_element(spec.type, data(), spec.offset_of(position), values(position));
  }
}

std::vector<std::byte> Buffer::bytes_with_guards() const { return {bytes_.begin(), bytes_.end()}; }

std::vector<double> Buffer::values_as(Type type) const {
  std::vector<double> values(spec_.elements());
  for (std::int64_t position = 0; position < std::ssize(values); ++position) {
    values[position] = read_element(type, data(), spec_.offset_of(position));
  }
  return values;
}

bool Buffer::surroundings_intact() const {
  std::vector<std::byte> bytes = bytes_with_guards();
  const int bits = bits_of(spec_.type);
  // Poisons the elements, in one piece if they are dense, as a large workspace is.
  const std::int64_t piece = bits >= 8 && spec_.has_layout(row_major) ? spec_.elements() : 1;
  for (std::int64_t position = 0, count = spec_.elements(); position < count; position += piece) {
    const std::int64_t bit = spec_.offset_of(position) * bits;
    std::byte* element = &bytes[start_ + bit / 8];
    if (bits < 8) *element |= std::byte{15} << bit % 8;
    std::fill_n(element, piece * bits / 8, poison);
  }
  return std::memcmp(bytes.data(), std::vector(bytes.size(), poison).data(), bytes.size()) == 0;
}

double rounded_to(Type type, double value) {
  alignas(double) std::array<std::byte, sizeof(double)> element{};
  write_element(type, element.data(), 0, value);
  return read_element(type, element.data(), 0);
}

bool agrees(Type type, double stored, const Expected& expected) {
  if (std::isinf(expected.tolerance)) return true;
  if (type == boolean && std::abs(expected.value) <= expected.tolerance) {
    return stored == 0 || expected.tolerance > 0;
  }
  if (std::isnan(rounded_to(type, expected.value))) return std::isnan(stored);
  return rounded_to(type, expected.value - expected.tolerance) <= stored &&
         stored <= rounded_to(type, expected.value + expected.tolerance);
}

}  // namespace keirin::test
