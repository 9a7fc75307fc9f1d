// Dimensions, layouts and strides.
#include <fmt/ranges.h>

#include <keirin/size.hpp>
#include <numeric>
#include <tuple>

#include "src/core/fail.hpp"

namespace keirin {
namespace {

void check_rank(std::size_t rank) {
  if (rank > max_rank) fail("a tensor has at most {} dimensions, got {}", max_rank, rank);
}

Dims ascending_axes(int rank) {
  Dims axes = Dims::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Outermost first, for a dense layout.
Dims order_of(const Layout& layout, int rank) {
  Dims axes = ascending_axes(rank);
  if (layout.kind == Layout::Kind::channels_last && rank > 2) {
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  }
  if (layout.kind != Layout::Kind::ordered) return axes;
  if (!std::ranges::is_permutation(layout.values, axes)) {
    fail("the order {} does not list each of {} axes once", to_string(layout.values), rank);
  }
  return layout.values;
}

}  // namespace

template <class Entry>
PerAxis<Entry>::PerAxis(std::span<const Entry> values) : size_(static_cast<int>(values.size())) {
  check_rank(values.size());
  std::ranges::copy(values, begin());
}

template <class Entry>
PerAxis<Entry> PerAxis<Entry>::filled(int size, Entry value) {
  check_rank(size);
  PerAxis entries;
  entries.size_ = size;
  std::ranges::fill(entries, value);
  return entries;
}

template <class Entry>
void PerAxis<Entry>::push_back(Entry value) {
  check_rank(size_ + 1);
  values_[size_++] = value;
}

template <class Entry>
PerAxis<Entry> PerAxis<Entry>::from(int first) const {
  return PerAxis(std::span(begin() + std::min(first, size_), end()));
}

template <class Entry>
Entry PerAxis<Entry>::product() const {
  return std::accumulate(begin(), end(), Entry{1}, std::multiplies());
}

template class PerAxis<std::int64_t>;
template class PerAxis<Size>;

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

Dims Layout::strides_for(const Dims& dims) const {
  if (kind == Kind::strided) return values;
  const bool is_ascending = kind == Kind::row_major || kind == Kind::open;
  const Dims order = is_ascending ? Dims() : order_of(*this, dims.size());
  Dims strides = dims;
  std::uint64_t stride = 1;  // Unsigned, since the dimensions may not have been validated yet.
  for (int position = dims.size() - 1; position >= 0; --position) {
    const std::int64_t axis = is_ascending ? position : order[position];
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= std::max<std::int64_t>(dims[axis], 1);
  }
  return strides;
}

std::size_t TensorSpec::bytes() const {
  if (dims.contains(0)) return 0;
  std::int64_t last = 0;
  for (int axis = 0; axis < rank(); ++axis) last += (dims[axis] - 1) * strides[axis];
  return (static_cast<std::size_t>(last + 1) * bits_of(type) + 7) / 8;
}

std::int64_t TensorSpec::offset_of(std::int64_t position) const {
  std::int64_t offset = 0;
  for (int axis = rank() - 1; axis >= 0 && position > 0; --axis) {
    offset += position % dims[axis] * strides[axis];
    position /= dims[axis];
  }
  return offset;
}

bool TensorSpec::has_layout(const Layout& layout) const {
  if (layout.kind == Layout::Kind::open || dims.contains(0)) return true;
  const bool lists_axes =
      layout.kind == Layout::Kind::ordered || layout.kind == Layout::Kind::strided;
  if (lists_axes && layout.values.size() != rank()) return false;
  const Dims wanted = layout.strides_for(dims);
  for (int axis = 0; axis < rank(); ++axis) {
    if (dims[axis] != 1 && strides[axis] != wanted[axis]) return false;
  }
  return true;
}

Dims TensorSpec::axis_order() const {
  // Broadcast axes count as outermost. An axis of one element shares its stride with the next
  // one out, so a tie puts it inside.
  const auto outwardness = [&](std::int64_t axis) {
    const std::int64_t stride = strides[axis];
    return std::tuple(stride == 0, stride, dims[axis] > 1, -axis);
  };
  Dims axes = ascending_axes(rank());
  std::ranges::partial_sort(axes, axes.end(), std::greater(), outwardness);
  return axes;
}

TensorSpec without_broadcast(TensorSpec spec) {
  for (int axis = 0; axis < spec.rank(); ++axis) {
    if (spec.strides[axis] == 0) spec.dims[axis] = 1;
  }
  return spec;
}

}  // namespace keirin
