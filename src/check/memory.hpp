// Device memory between guard zones, and the poison that they hold.
#pragma once

#include <keirin/check.hpp>

namespace keirin::detail {

using Bytes = std::vector<std::byte>;

/// Eight bytes that repeat, in step with the addresses.
struct Poison {
  std::uint64_t word;

  std::byte at(std::uintptr_t address) const { return std::byte(word >> address % 8 * 8); }
};

/// NaN in every float type, so that a result which depends on it shows.
inline constexpr Poison nan_poison = {~std::uint64_t{0}};
/// What surrounds a tensor that is written. It differs from `nan_poison`, so that a copy which runs
/// past the ends of both its tensors shows. It is a signalling NaN, which any arithmetic changes,
/// or in the types that have none an unlikely number.
Poison output_poison(Type type);

void fill_with_nan(Device& device, std::byte* begin, std::size_t bytes);
/// The position of the first of these bytes that the device's memory does not hold.
std::optional<std::int64_t> first_difference(Device& device, const std::byte* memory,
                                             std::span<const std::byte> bytes);

class GuardedMemory {
 public:
  /// For a tensor. Its own bytes are left as they come.
  GuardedMemory(Device& device, const TensorSpec& spec, Poison poison, const Placement& placement);
  /// For a workspace or packed weights, which start as NaN.
  GuardedMemory(Device& device, std::size_t bytes, const Placement& placement);

  Device& device() const { return *device_; }
  std::byte* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }

  void restore_guards() const;
  /// Adds a fault if a guard zone has changed.
  void check_guards(std::string_view name, Findings& findings) const;

 private:
  Device* device_;
  std::size_t bytes_;
  std::shared_ptr<void> allocation_;
  std::byte* data_;
  Bytes guard_before_;  ///< What each guard zone should hold.
  Bytes guard_after_;
};

}  // namespace keirin::detail
