// Host memory for one tensor, which shows when a kernel strays.
#pragma once

#include <functional>
#include <keirin/problem.hpp>
#include <memory>
#include <vector>

namespace keirin::test {

/// A tensor's elements, by their logical row-major positions.
using Values = std::function<double(std::int64_t position)>;

Values listed(std::vector<double> values);
Values all_equal(double value);
/// Evenly spread over low..high, and the same for the same seed.
Values uniform(double low, double high, std::uint64_t seed = 1);

/// The end of a tensor that touches an unmapped page, where even a read whose value is never used
/// is a crash.
enum class Fence : std::uint8_t { none, before, after };

/// Every byte starts as poison: NaN in each float type. That includes a guard zone on either side
/// and the gaps between strided elements, so a stray read spoils a result and a stray write shows.
class Buffer {
 public:
  /// The first element lies `skew` elements past an address that suits any vector, unless a fence
  /// places it. That takes the place of one guard zone.
  explicit Buffer(const TensorSpec& spec, int skew = 0, Fence fence = Fence::none);
  Buffer(const TensorSpec& spec, const Values& values, int skew = 0, Fence fence = Fence::none);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  Buffer(Buffer&&) = default;
  Buffer& operator=(Buffer&&) = default;
  ~Buffer() = default;

  const TensorSpec& spec() const { return spec_; }
  std::byte* data() { return bytes_.data() + start_; }
  const std::byte* data() const { return bytes_.data() + start_; }
  std::vector<std::byte> bytes_with_guards() const;
  std::span<std::byte> memory_with_guards() { return bytes_; }

  /// The elements in logical row-major order.
  std::vector<double> values() const { return values_as(spec_.type); }
  std::vector<double> values_as(Type type) const;
  /// Whether all that is not an element is still poison.
  bool surroundings_intact() const;

 private:
  TensorSpec spec_;
  std::shared_ptr<void> mapping_;
  std::span<std::byte> bytes_;
  std::size_t start_;
};

/// The value that a tensor of this type would hold.
double rounded_to(Type type, double value);
/// Whether `stored` is what something within the tolerance rounds to.
bool agrees(Type type, double stored, const Expected& expected);

}  // namespace keirin::test
