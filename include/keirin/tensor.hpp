// Element types, dimensions and strides.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <keirin/error.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace KEIRIN_API keirin {

/// Two 4-bit elements share a byte, the one at the even offset in the low half. A boolean is a byte
/// that holds 0 or 1, and counts as the narrowest integer.
enum class Type : std::uint8_t {
  f32,
  f64,
  bf16,
  f16,
  f8_e5m2,
  f8_e4m3,
  s64,
  s32,
  s8,
  u8,
  s4,
  u4,
  boolean,
  s16,
  u16,
  u32,
  u64,
};
using enum Type;

std::string_view name_of(Type type);
std::optional<Type> type_named(std::string_view name);
int bits_of(Type type);
bool is_integer(Type type);
double lowest_of(Type type);   ///< The lowest finite value.
double highest_of(Type type);  ///< The highest finite value.
double epsilon_of(Type type);  ///< The gap above 1; 0 for integers.

/// Reads or writes the element that lies `offset` elements after `data`, in host memory. Writing
/// rounds to nearest even and overflows to infinity. It saturates for f8_e4m3, which has no
/// infinity, and for integers, which take NaN to 0. A boolean is whether the value is not 0.
double read_element(Type type, const void* data, std::int64_t offset);
void write_element(Type type, void* data, std::int64_t offset, double value);

inline constexpr int max_rank = 8;

/// Up to `max_rank` entries, held inline.
template <class Entry>
class PerAxis {
 public:
  PerAxis() = default;
  PerAxis(std::initializer_list<Entry> values) : PerAxis(std::span(values)) {}
  explicit PerAxis(std::span<const Entry> values);
  template <std::convertible_to<Entry> Other>
  PerAxis(const PerAxis<Other>& other) : size_(other.size()) {
    std::copy(other.begin(), other.end(), begin());
  }
  static PerAxis filled(int size, Entry value);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Entry& operator[](std::int64_t axis) { return begin()[axis]; }
  Entry operator[](std::int64_t axis) const { return begin()[axis]; }
  Entry back() const { return (*this)[size_ - 1]; }
  Entry* begin() { return values_.data(); }
  Entry* end() { return begin() + size_; }
  const Entry* begin() const { return values_.data(); }
  const Entry* end() const { return begin() + size_; }

  void push_back(Entry value);
  PerAxis from(int first) const;  ///< The values from position `first` on.
  Entry product() const;
  bool contains(Entry value) const { return std::find(begin(), end(), value) != end(); }

  friend bool operator==(const PerAxis& a, const PerAxis& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<Entry, max_rank> values_{};
  int size_ = 0;
};

/// Dimensions, strides, an index or a list of axes.
using Dims = PerAxis<std::int64_t>;
extern template class PerAxis<std::int64_t>;

std::string to_string(const Dims& dims);  ///< "[1, 64, 56, 56]"

/// The number of elements that these axes span together.
inline std::int64_t extent_of(const Dims& dims, const Dims& axes) {
  std::int64_t extent = 1;
  for (const std::int64_t axis : axes) extent *= dims[axis];
  return extent;
}

/// How a tensor lies in memory. Dimensions are always in logical order, (batch, channels, space)
/// for images, whatever the layout.
struct Layout {
  enum class Kind : std::uint8_t { row_major, channels_last, ordered, strided, open };
  Kind kind = Kind::row_major;
  Dims values = {};  ///< The axes of `ordered`, or the strides of `strided`.

  /// The strides of a tensor of these dimensions. An open layout gives row-major ones.
  Dims strides_for(const Dims& dims) const;
};

inline constexpr Layout row_major{Layout::Kind::row_major};
inline constexpr Layout channels_first = row_major;
inline constexpr Layout channels_last{Layout::Kind::channels_last};
/// Left to the planner. `Plan::spec` tells what it chose.
inline constexpr Layout any_layout{Layout::Kind::open};
/// Dense, with the axes in this order from outermost to innermost.
inline Layout ordered(const Dims& axes) { return {Layout::Kind::ordered, axes}; }
/// Strides in elements. None is negative; an input may have zeros, which repeat its elements.
inline Layout strided(const Dims& strides) { return {Layout::Kind::strided, strides}; }

/// A tensor whose layout is settled.
struct TensorSpec {
  Type type = f32;
  Dims dims = {};
  Dims strides = {};  ///< In elements.
  int alignment = 0;  ///< In bytes, of the first element. 0 promises only the element's size.

  int rank() const { return dims.size(); }
  std::int64_t elements() const { return dims.product(); }
  /// From the first element to the end of the last, gaps included.
  std::size_t bytes() const;
  /// The offset, in elements, of the `position`th element in logical row-major order.
  std::int64_t offset_of(std::int64_t position) const;
  /// Whether the strides are those of `layout`. Axes of one element may have any stride.
  bool has_layout(const Layout& layout) const;
  /// The axes from outermost to innermost in memory.
  Dims axis_order() const;

  bool operator==(const TensorSpec&) const = default;
};

/// With one element along each axis whose stride is 0.
TensorSpec without_broadcast(TensorSpec spec);

}  // namespace keirin
