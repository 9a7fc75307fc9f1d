// Conversions between types.
//
// Kernels store a narrow float from a register of f32, or from one of f64 as if it were rounded
// only once. f32 would round a large integer, and bf16 would then round it again: 2^24 + 2^16 + 1
// would become a tie, and go down. So integers of 32 and 64 bits reach bf16 through f64. The other
// narrow floats overflow before f32 has anything to round.
#include <limits>

#include "src/graph/builder.hpp"

namespace keirin {
namespace detail {
namespace {

/// An integer that f64 holds, and that rounds to any narrower float as x does. Of a large x, the
/// bits that f64 may lack become one sticky bit above them, which is known as rounding to odd.
Tensor rounded_to_odd(const Tensor& x) {
  using enum Function;
  constexpr int digits = std::numeric_limits<double>::digits;
  constexpr std::int64_t surplus = 64 - digits;
  const Tensor below = pointwise(bit_and, x, (std::int64_t{1} << surplus) - 1);
  const Tensor sticky = pointwise(shift_left, pointwise(min, below, 1), surplus);
  const Tensor is_held = pointwise(lt, pointwise({abs}, {x}), std::int64_t{1} << digits);
  return keirin::select(is_held, x, pointwise({bit_or}, {x - below, sticky}));
}

Tensor add_conversion(Builder& builder, Tensor x, Type type) {
  if (rounds_twice_through_f32(x.type(), type)) {
    x = builder.converted(bits_of(x.type()) == 64 ? rounded_to_odd(x) : x, f64);
  }
  return builder.add_node(Convert{}, x, type, x.shape());
}

}  // namespace

Tensor Builder::converted(const Tensor& x, Type type) {
  return x.type() == type ? x : add_conversion(*this, x, type);
}

Tensor Builder::saturated(const Tensor& x, Type type) {
  if (!wraps(x.type(), type)) return converted(x, type);
  if (type == u64) return converted(pointwise(Function::max, x, 0), type);
  if (type == s64) return converted(pointwise(Function::min, x, INT64_MAX), type);
  return converted(converted(x, float_that_holds(type)), type);
}

}  // namespace detail

Tensor convert(const Tensor& x, Type type) {
  detail::Builder builder("convert", x);
  return detail::add_conversion(builder, x, type);
}

}  // namespace keirin
