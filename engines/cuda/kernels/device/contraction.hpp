// Matmul, convolution and convolution's gradients, with a thread for each output. This is not
// fast: it is for the problems that the vendor's libraries refuse.
#pragma once

#include "engines/cuda/kernels/device/scalars.hpp"
#include "engines/cuda/kernels/device/vector.hpp"

namespace keirin::cuda_plugin::kernels {

/// The sum of products along the lanes of two views. It is exact for 8-bit integers.
/// A negative `a_offset` stands for zeros. With `skips_zeros`, whatever meets a zero of `a` is
/// ignored, even a NaN.
KEIRIN_DEVICE double dot(const View& a, std::int64_t a_offset, const View& b, std::int64_t b_offset,
                         std::int64_t length, bool skips_zeros = false) {
  double sum = 0;
  KEIRIN_ROLL
  for (std::int64_t done = 0; done < length; done += lanes) {
    const int count = static_cast<int>(std::min<std::int64_t>(length - done, +lanes));
    const Vector left =
        widen(a, a_offset < 0 ? Bits{} : fetch(a, a_offset + done * a.lane_stride, count));
    const Vector right = widen(b, fetch(b, b_offset + done * b.lane_stride, count));
    float products = 0;
    KEIRIN_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      if (!skips_zeros || left[lane] != 0) products += left[lane] * right[lane];
    }
    sum += products;
  }
  return sum;
}

/// A further axis of the sum. Term t reads b at t, and a at
/// `(coordinate * own_step + t * term_step + shift) / divisor`, if that is whole and inside a.
struct SummedAxis {
  Coordinate coordinate = {};  ///< Of the output.
  std::int64_t terms = 1;
  std::int64_t own_step = 0;
  std::int64_t term_step = 1;
  std::int64_t shift = 0;
  Radix divisor = {};
  std::int64_t a_extent = 1;
  std::int64_t a_stride = 0;
  std::int64_t b_stride = 0;
  bool is_padded = false;  ///< The other terms count too, with an offset of -1 in a.

  /// Calls `visit(a's offset, b's offset)` for each term.
  template <class Visit>
  KEIRIN_DEVICE void for_each(std::int64_t position, std::int64_t a, std::int64_t b,
                              const Visit& visit) const {
    const std::int64_t first = coordinate(position) * own_step + shift;
    KEIRIN_ROLL
    for (std::int64_t term = 0; term < terms; ++term) {
      std::int64_t at = first + term * term_step;
      const bool is_inside = a >= 0 && at >= 0 && divisor.peel(at) == 0 && at < a_extent;
      if (is_inside || is_padded || a < 0)
        visit(is_inside ? a + at * a_stride : -1, b + term * b_stride);
    }
  }
};

struct Contraction {
  std::int64_t elements;
  std::int64_t length;  ///< Of the innermost sum, which goes along the lanes of a and b.
  View a;
  View b;
  View result;
  std::array<SummedAxis, 3> axes = {};
  bool skips_zeros = false;
  bool wraps = false;  ///< The sum is of integers, in s32.

  KEIRIN_DEVICE void operator()(const Block& block) const {
    block.each([&](int thread) {
      const std::int64_t position = block.index * block_threads + thread;
      if (position >= elements) return;
      double sum = 0;
      axes[0].for_each(position, a.offset(position), b.offset(position), [&](auto... plane) {
        axes[1].for_each(position, plane..., [&](auto... line) {
          axes[2].for_each(position, line..., [&](std::int64_t in_a, std::int64_t in_b) {
            sum += dot(a, in_a, b, in_b, length, skips_zeros);
          });
        });
      });
      (wraps ? Scalar::whole(static_cast<std::int64_t>(sum)).as(s32) : Scalar::of(sum))
          .write(result, position);
    });
  }

  void for_each_view(const auto& visit) {
    for (View* view : {&a, &b, &result}) visit(*view);
  }
};

}  // namespace keirin::cuda_plugin::kernels
