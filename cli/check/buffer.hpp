// A tensor's memory on a device, between guard zones, with a host copy of what it started as.
#pragma once

#include <keirin/device.hpp>

#include "cli/check/fill.hpp"

namespace keirin::cli {

class Buffer {
 public:
  /// All ones: NaN in every float type, so that a result which depends on it shows.
  static constexpr std::byte nan_byte{0xFF};
  /// A small float, which shows an addition to it where NaN would not, and an unlikely integer.
  static constexpr std::byte odd_byte{0xA5};

  /// `filler` is for the guard zones and the gaps between elements.
  Buffer(Device& device, const TensorSpec& spec, std::byte filler);

  // These two set the initial contents, which `reset` puts on the device.
  void fill(const Fill& fill, std::string_view name);
  void poison(std::byte poison);
  void reset();

  const TensorSpec& spec() const { return spec_; }
  std::byte* data() const { return static_cast<std::byte*>(device_memory_.get()) + guard_bytes; }
  const std::byte* initial() const { return initial_.get() + guard_bytes; }
  /// The contents on the device, in host memory. Valid until the next call or run.
  const std::byte* current();

  /// The first byte outside the elements that has changed, counted from the first element.
  std::optional<std::int64_t> stray_write();
  /// The same for the first of all bytes.
  std::optional<std::int64_t> any_write();
  /// The offsets of the elements whose bytes are all `poison`, ascending.
  std::vector<std::int64_t> poisoned(std::byte poison);

 private:
  /// Several vectors of any instruction set, and a multiple of every device's alignment.
  static constexpr std::int64_t guard_bytes = 4 * Device::allocation_alignment;

  struct Range {
    std::int64_t begin;
    std::int64_t end;
  };

  std::size_t total_bytes() const { return spec_.bytes() + 2 * guard_bytes; }
  void find_gaps(const Dims& axes, std::int64_t base);
  void fill_gaps();
  std::optional<std::int64_t> first_change(const std::vector<Range>& ranges);

  Device* device_;
  TensorSpec spec_;
  std::byte filler_;
  std::vector<Range> gaps_;  ///< In bytes from the first element, ascending, guard zones included.
  std::unique_ptr<std::byte[]> initial_;
  std::shared_ptr<void> device_memory_;
  std::vector<std::byte> downloaded_;
};

}  // namespace keirin::cli
