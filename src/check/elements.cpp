#include "src/check/elements.hpp"

#include <cstring>
#include <numeric>
#include <random>

#include "src/core/fail.hpp"

namespace keirin::detail {
namespace {

/// Its numbers are the same everywhere, unlike those of the standard library's distributions.
using Random = std::mt19937_64;

/// Ascending: a quarter from each end, where kernels have their borders and their tails, and the
/// others one from each equal part of what lies between.
Positions choose_indices(std::int64_t size, std::int64_t count, Random& random) {
  const std::int64_t at_end = (count + 3) / 4;
  const std::int64_t parts = count - 2 * at_end;
  const auto boundary = [&](std::int64_t part) {
    return at_end + part * (size - 2 * at_end) / parts;
  };
  Positions indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::iota(indices.end() - at_end, indices.end(), size - at_end);
  for (std::int64_t part = 0; part < parts; ++part) {
    indices[at_end + part] = boundary(part) + random() % (boundary(part + 1) - boundary(part));
  }
  return indices;
}

/// Converting each element would take longer than most kernels, so a large tensor is made of blocks
/// from a small table of converted values. Each block starts at a random place in the table, so the
/// tensor has no period behind which a wrong offset could hide.
void write_drawn(const Fill& fill, Random& random, const TensorSpec& spec, std::byte* data) {
  // In elements. The table stays in L1, and a block is long enough for a copy to run at full speed.
  constexpr std::int64_t table_size = 4096;
  constexpr std::int64_t block_size = 128;
  const std::int64_t bytes = spec.bytes();
  const int bits = bits_of(spec.type);
  const std::int64_t drawn = std::min(bytes * 8 / bits, table_size);
  for (std::int64_t i = 0; i < drawn; ++i) {
    write_element(spec.type, data, i, fill.draw(static_cast<double>(random() >> 11) * 0x1p-53));
  }
  const std::int64_t block_bytes = block_size * bits / 8;
  for (std::int64_t done = drawn * bits / 8; done < bytes; done += block_bytes) {
    const std::size_t start = random() % (table_size - block_size) * bits / 8;
    std::memcpy(data + done, data + start, std::min(block_bytes, bytes - done));
  }
}

}  // namespace

std::string element_name(const PlanPort& tensor, std::int64_t position) {
  const Dims& dims = tensor.spec.dims;
  Dims index = dims;
  for (int axis = dims.size() - 1; axis >= 0; position /= dims[axis--]) {
    index[axis] = position % dims[axis];
  }
  return tensor.name + to_string(index);
}

Positions choose_positions(const Dims& dims, std::int64_t count, std::uint64_t seed) {
  constexpr std::int64_t both_ends_and_one_more = 3;
  if (dims.contains(0)) return {};
  Dims counts = dims;
  while (counts.product() > std::max<std::int64_t>(count, 1)) {
    std::int64_t& most = *std::ranges::max_element(counts);
    if (most <= both_ends_and_one_more) break;
    most -= (most + 15) / 16;
  }
  Random random(seed);
  Positions positions = {0};
  for (int axis = 0; axis < dims.size(); ++axis) {
    const Positions indices = choose_indices(dims[axis], counts[axis], random);
    Positions finer;
    finer.reserve(positions.size() * indices.size());
    for (const std::int64_t outer : positions) {
      for (const std::int64_t index : indices) finer.push_back(outer * dims[axis] + index);
    }
    positions = std::move(finer);
  }
  return positions;
}

void write_fill(const Fill& fill, std::string_view name, const TensorSpec& spec, std::byte* data) {
  if (spec.elements() == 0) return;
  if (fill.at) {
    return for_each_element(spec, [&](std::int64_t position, std::int64_t offset) {
      write_element(spec.type, data, offset, fill.at(position));
    });
  }
  if (!fill.draw) fail("check: the fill of \"{}\" has neither `draw` nor `at`", name);
  const auto mix = [](std::size_t seed, unsigned char letter) { return seed * 257 + letter; };
  Random random(std::accumulate(name.begin(), name.end(), spec.bytes(), mix));
  write_drawn(fill, random, spec, data);
}

}  // namespace keirin::detail
