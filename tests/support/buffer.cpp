#include "tests/support/buffer.hpp"

#include <cmath>
#include <cstring>

namespace keirin::test {
namespace {

constexpr std::byte poison{0xff};
/// Several of the widest vectors, and an alignment that suits them all.
constexpr std::size_t guard_bytes = 256;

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

Buffer::Buffer(const TensorSpec& spec, int skew) : spec_(spec) {
  const std::size_t skew_bytes = skew * ((bits_of(spec.type) + 7) / 8);
  bytes_.assign(3 * guard_bytes + skew_bytes + spec.bytes(), poison);
  start_ =
      2 * guard_bytes - reinterpret_cast<std::uintptr_t>(bytes_.data()) % guard_bytes + skew_bytes;
}

Buffer::Buffer(const TensorSpec& spec, const Values& values, int skew) : Buffer(spec, skew) {
  for (std::int64_t position = 0, count = spec.elements(); position < count; ++position) {
    write_element(spec.type, data(), spec.offset_of(position), values(position));
  }
}

std::vector<double> Buffer::values_as(Type type) const {
  std::vector<double> values(spec_.elements());
  for (std::int64_t position = 0; position < std::ssize(values); ++position) {
    values[position] = read_element(type, data(), spec_.offset_of(position));
  }
  return values;
}

bool Buffer::surroundings_intact() const {
  std::vector<std::byte> bytes = bytes_;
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
  if (std::isnan(rounded_to(type, expected.value))) return std::isnan(stored);
  return rounded_to(type, expected.value - expected.tolerance) <= stored &&
         stored <= rounded_to(type, expected.value + expected.tolerance);
}

}  // namespace keirin::test
