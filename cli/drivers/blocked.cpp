#include "cli/drivers/blocked.hpp"

#include "cli/batch/random.hpp"

namespace keirin::cli {

std::optional<std::int64_t> logical_position(std::int64_t stored, const BlockedLayout& layout,
                                             const Dims& dims) {
  Dims index = Dims::filled(dims.size(), 0);
  Dims units = Dims::filled(dims.size(), 1);
  const auto take = [&](std::int64_t axis, std::int64_t size) {
    index[axis] += std::exchange(stored, stored / size) % size * units[axis];
    units[axis] *= size;
  };
  for (auto block = layout.blocks.rbegin(); block != layout.blocks.rend(); ++block)
    take(block->axis, block->size);
  for (int place = dims.size() - 1; place >= 0; --place) {
    const std::int64_t axis = layout.order[place];
    take(axis, (dims[axis] + units[axis] - 1) / units[axis]);
  }
  std::int64_t position = 0;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (index[axis] >= dims[axis]) return std::nullopt;
    position = position * dims[axis] + index[axis];
  }
  return position;
}

Fill blocked_fill(const Fill& fill, std::string_view name, const BlockedLayout& layout,
                  const Dims& dims) {
  if (!fill.draw && !fill.at) return {};
  const std::uint64_t seed = std::hash<std::string_view>()(name);
  return {.at = [=](std::int64_t stored) {
    const std::optional position = logical_position(stored, layout, dims);
    if (!position) return 0.0;
    return fill.at ? fill.at(*position) : fill.draw(random_fraction(seed + *position));
  }};
}

}  // namespace keirin::cli
