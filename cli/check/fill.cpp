// Converting each element would take longer than most kernels, so a large tensor is pieced together
// from blocks of a small table of converted values. Each block starts at a random place, so the
// tensor has no period behind which a wrong offset could hide.
#include "cli/check/fill.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

namespace keirin::cli {
namespace {

/// In elements. The table stays in L1, and a block is long enough for a copy to run at full speed.
constexpr std::int64_t table_size = 4096;
constexpr std::int64_t block_size = 128;

void write_drawn(const Fill& fill, Random& random, const TensorSpec& spec, std::byte* data) {
  const std::int64_t bytes = spec.bytes();
  const int bits = bits_of(spec.type);
  const std::int64_t drawn = std::min(bytes * 8 / bits, table_size);
  for (std::int64_t i = 0; i < drawn; ++i) write_element(spec.type, data, i, fill.draw(random));
  const std::int64_t block_bytes = block_size * bits / 8;
  const int element_bytes = std::max(bits / 8, 1);
  for (std::int64_t done = drawn * bits / 8; done < bytes; done += block_bytes) {
    const std::int64_t start = random.below(table_size - block_size) * bits / 8;
    std::memcpy(data + done, data + start / element_bytes * element_bytes,
                std::min(block_bytes, bytes - done));
  }
}

/// Goes through the tensor in the order of its memory, a row of the innermost axis at a time.
void write_positional(const Fill& fill, const TensorSpec& spec, std::byte* data) {
  if (spec.rank() == 0) return write_element(spec.type, data, 0, fill.at(0));
  const Dims logical_strides = row_major.strides_for(spec.dims);
  TensorSpec offsets;
  TensorSpec positions;
  for (const std::int64_t axis : spec.axis_order()) {
    offsets.dims.push_back(spec.dims[axis]);
    offsets.strides.push_back(spec.strides[axis]);
    positions.strides.push_back(logical_strides[axis]);
  }
  positions.dims = offsets.dims;
  const std::int64_t row = offsets.dims.back();
  for (std::int64_t first = 0, elements = spec.elements(); first < elements; first += row) {
    const std::int64_t offset = offsets.offset_of(first);
    const std::int64_t position = positions.offset_of(first);
    for (std::int64_t i = 0; i < row; ++i) {
      write_element(spec.type, data, offset + i * offsets.strides.back(),
                    fill.at(position + i * positions.strides.back()));
    }
  }
}

}  // namespace

Fill always(double value) {
  return {[=](Random& /*random*/) { return value; }};
}

Fill between(double low, double high, double step) {
  return {[=](Random& random) { return random.between(low, high, step); }};
}

Fill around_zero(Type type, double limit, double step) {
  const double low = std::max(-limit, lowest_of(type));
  return between(low, std::min(low + 2 * limit, highest_of(type)), is_integer(type) ? 1 : step);
}

Fill away_from_zero(Type type, double least, double limit, double step) {
  return mixture(between(-limit, -least, step), lowest_of(type) < 0 ? 0.5 : 0,
                 between(least, limit, step));
}

Fill powers_of_two(int lowest_exponent, int highest_exponent) {
  return {
      [=](Random& random) { return std::exp2(random.between(lowest_exponent, highest_exponent)); }};
}

Fill mixture(const Fill& rare, double probability, const Fill& usual) {
  return {[=](Random& random) { return (random.chance(probability) ? rare : usual).draw(random); }};
}

int digits_of(Type type) {
  return 1 + (is_integer(type) ? std::ilogb(highest_of(type)) : -std::ilogb(epsilon_of(type)));
}

void write_fill(const Fill& fill, std::string_view name, const TensorSpec& spec, std::byte* data) {
  if (fill.at) return write_positional(fill, spec, data);
  const auto mix = [](std::uint64_t seed, unsigned char letter) { return scramble(seed + letter); };
  Random random(std::accumulate(name.begin(), name.end(), spec.bytes(), mix));
  write_drawn(fill, random, spec, data);
}

}  // namespace keirin::cli
