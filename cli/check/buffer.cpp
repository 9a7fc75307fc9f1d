#include "cli/check/buffer.hpp"

#include <cstring>

namespace keirin::cli {
namespace {

/// From the first element of a sub-tensor over these axes to just after its last.
std::int64_t extent_of(const TensorSpec& spec, const Dims& axes) {
  std::int64_t extent = 1;
  for (const std::int64_t axis : axes) extent += (spec.dims[axis] - 1) * spec.strides[axis];
  return extent;
}

std::int64_t elements_of(const TensorSpec& spec, const Dims& axes) {
  std::int64_t elements = 1;
  for (const std::int64_t axis : axes) elements *= spec.dims[axis];
  return elements;
}

}  // namespace

Buffer::Buffer(Device& device, const TensorSpec& spec, std::byte filler)
    : device_(&device),
      spec_(spec),
      filler_(filler),
      initial_(std::make_unique_for_overwrite<std::byte[]>(total_bytes())),
      device_memory_(device.allocate(total_bytes())) {
  Dims axes;
  for (const std::int64_t axis : spec.axis_order()) {
    if (spec.dims[axis] > 1 && spec.strides[axis] > 0) axes.push_back(axis);
  }
  const std::int64_t bytes = spec.bytes();
  gaps_.push_back({-guard_bytes, 0});
  if (bytes > 0) find_gaps(axes, 0);
  gaps_.push_back({bytes, bytes + guard_bytes});
}

/// Sub-tensors that interleave count as solid, and so does half a byte.
void Buffer::find_gaps(const Dims& axes, std::int64_t base) {
  if (extent_of(spec_, axes) <= elements_of(spec_, axes)) return;
  const std::int64_t stride = spec_.strides[axes[0]];
  const std::int64_t extent = extent_of(spec_, axes.from(1));
  if (stride < extent) return;
  const int bits = bits_of(spec_.type);
  for (std::int64_t i = 0; i < spec_.dims[axes[0]]; ++i, base += stride) {
    const Range before = {((base - stride + extent) * bits + 7) / 8, base * bits / 8};
    if (i > 0 && before.begin < before.end) gaps_.push_back(before);
    find_gaps(axes.from(1), base);
  }
}

void Buffer::fill_gaps() {
  std::byte* first = initial_.get() + guard_bytes;
  for (const Range& gap : gaps_) std::fill(first + gap.begin, first + gap.end, filler_);
}

void Buffer::fill(const Fill& fill, std::string_view name) {
  write_fill(fill, name, spec_, initial_.get() + guard_bytes);
  fill_gaps();
}

void Buffer::poison(std::byte poison) {
  std::fill_n(initial_.get(), total_bytes(), poison);
  fill_gaps();
}

void Buffer::reset() { device_->upload(device_memory_.get(), initial_.get(), total_bytes()); }

const std::byte* Buffer::current() {
  if (device_->facts().host_memory) return data();
  downloaded_.resize(total_bytes());
  device_->download(downloaded_.data(), device_memory_.get(), total_bytes());
  return downloaded_.data() + guard_bytes;
}

std::optional<std::int64_t> Buffer::first_change(const std::vector<Range>& ranges) {
  const std::byte* now = current();
  for (const auto& [begin, end] : ranges) {
    if (std::memcmp(now + begin, initial() + begin, end - begin) == 0) continue;
    return std::mismatch(now + begin, now + end, initial() + begin).first - now;
  }
  return std::nullopt;
}

std::optional<std::int64_t> Buffer::stray_write() { return first_change(gaps_); }

std::optional<std::int64_t> Buffer::any_write() {
  return first_change({{gaps_.front().begin, gaps_.back().end}});
}

std::vector<std::int64_t> Buffer::poisoned(std::byte poison) {
  const std::byte* now = current();
  const int bits = bits_of(spec_.type);
  const int size = std::max(bits / 8, 1);
  std::vector<std::int64_t> offsets;
  for (std::size_t gap = 1; gap < gaps_.size(); ++gap) {
    for (std::int64_t at = gaps_[gap - 1].end; at < gaps_[gap].begin; at += size) {
      if (now[at] != poison || std::count(now + at, now + at + size, poison) < size) continue;
      offsets.push_back(at * 8 / bits);
    }
  }
  return offsets;
}

}  // namespace keirin::cli
