// From a thread's number to its elements.
//
// A kernel numbers the elements of its work by *position*, in an order of axes that suits memory.
// A thread takes a *run* of up to eight of them along one axis. Each tensor has a *view*, which
// turns a position into an offset.
#pragma once

#include "engines/cuda/kernels/device/elements.hpp"

namespace keirin::cuda_plugin::kernels {

/// The elements of a run. Eight of the 16-bit types make the widest access that a thread has.
inline constexpr int lanes = 8;

/// Divides by a multiplication and a shift, in 32 bits if the dividend fits.
class Divisor {
 public:
  Divisor() = default;
  /// 0 counts as 1, since nothing is divided by the extent of an empty axis.
  explicit Divisor(std::int64_t value);

  KEIRIN_DEVICE int quotient(int dividend) const {
    const std::uint32_t doubled = 2 * static_cast<std::uint32_t>(dividend);
    return static_cast<int>(std::uint64_t{high_product(doubled, narrow_)} >> shift_);
  }
  KEIRIN_DEVICE std::int64_t quotient(std::int64_t dividend) const {
    if (dividend <= INT32_MAX) return quotient(static_cast<int>(dividend));
    return static_cast<std::int64_t>(
        high_product(2 * static_cast<std::uint64_t>(dividend), wide_) >> shift_);
  }

 private:
  std::uint64_t wide_ = 0;
  std::uint32_t narrow_ = 0;
  int shift_ = 0;
};

/// The extent of an axis, as the base of one digit of a number.
struct Radix {
  std::int64_t size = 1;
  Divisor divisor = Divisor(size);

  /// Takes the last digit off a number.
  KEIRIN_DEVICE std::int64_t peel(std::int64_t& number) const {
    if (size == 1) return 0;
    const std::int64_t whole = number;
    number = divisor.quotient(whole);
    return whole - number * size;
  }
};

/// Finds a position's coordinate along one axis.
struct Coordinate {
  Divisor inner = {};
  Radix extent = {};

  KEIRIN_DEVICE std::int64_t operator()(std::int64_t position) const {
    if (extent.size == 1) return 0;
    std::int64_t outer = inner.quotient(position);
    return extent.peel(outer);
  }
};

struct Run {
  std::int64_t position;  ///< Of the first element.
  int count;
};

/// Cuts each line along one axis into runs, numbered in the order of their positions.
struct Runs {
  std::int64_t count = 0;
  std::int64_t length = 1;  ///< Of a line.
  Radix inner = {};         ///< The positions between neighbours in a line.
  Radix per_line = {};
  bool contiguous = false;  ///< Run n is positions 8n to 8n + 7.
  /// Run j holds elements j, j + per_line and so on, instead of eight neighbours. Where wide
  /// accesses are impossible, that keeps a warp's narrow ones next to each other.
  bool interleaved = false;
  int short_count = lanes;       ///< The elements of a run that is not among the first...
  std::int64_t longer_runs = 0;  ///< ...so many of its line, which have one more.

  KEIRIN_DEVICE Run operator[](std::int64_t number) const {
    if (contiguous) return {number * lanes, lanes};
    const std::int64_t across = inner.peel(number);
    const std::int64_t run = per_line.peel(number);
    const std::int64_t first = interleaved ? run : run * lanes;
    return {(number * length + first) * inner.size + across,
            run < longer_runs ? short_count + 1 : short_count};
  }
};

/// A tensor's offsets are `start + position * step + sum of position / divisor * step` over a few
/// terms, in modular arithmetic. Axes that follow each other in memory need no term, so a dense
/// tensor has none, and no coordinates are kept in registers.
struct View {
  struct Term {
    Divisor divisor;
    std::uint64_t step;
  };
  static constexpr int absent = -1;
  static constexpr int workspace = -2;

  void* data = nullptr;  ///< Set for each launch, from `slot`.
  int slot = absent;
  Type type = f32;
  /// Every run is eight neighbours in memory, aligned for one wide access.
  bool packed = false;
  /// The elements are 16 bits to be copied: they go by the name of bf16, but are not rounded.
  bool verbatim = false;
  bool is_small = false;  ///< All positions and offsets are below 2^31.
  int bytes = 4;          ///< Of an element.
  int term_count = 0;
  std::int64_t lane_stride = 0;  ///< Between the elements of a run.
  std::int64_t start = 0;
  std::uint64_t step = 0;
  std::array<Term, max_rank - 1> terms = {};

  KEIRIN_DEVICE bool present() const { return slot != absent; }

  KEIRIN_DEVICE std::int64_t offset(std::int64_t position) const {
    return is_small ? offset_in<std::uint32_t>(static_cast<int>(position))
                    : offset_in<std::uint64_t>(position);
  }

  KEIRIN_DEVICE float& f32_at(std::int64_t position) const {
    return in_memory<float>(data, offset(position));
  }
  KEIRIN_DEVICE double read(std::int64_t position) const {
    return read_any(type, data, offset(position));
  }
  KEIRIN_DEVICE void write(std::int64_t position, double value) const {
    write_any(type, data, offset(position), value);
  }

 private:
  template <class Sum, class Position>
  KEIRIN_DEVICE std::int64_t offset_in(Position position) const {
    Sum sum = static_cast<Sum>(start) + position * static_cast<Sum>(step);
    KEIRIN_ROLL
    for (int term = 0; term < term_count; ++term) {
      sum += terms[term].divisor.quotient(position) * static_cast<Sum>(terms[term].step);
    }
    return static_cast<std::int64_t>(sum);
  }
};

}  // namespace keirin::cuda_plugin::kernels
