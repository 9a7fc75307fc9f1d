// Padding: a crop, then a concat of margins for each axis.
#include <cmath>

#include "src/graph/definition.hpp"

namespace keirin {
namespace detail {
namespace {

/// A margin that is gathered takes an index for each position. This holds those to 128 MiB.
constexpr std::int64_t max_gathered_margin = std::int64_t{1} << 24;

/// Zero in every type. Having one id, it lets graphs share what is folded from padded weights.
const Constant& shared_zero() {
  static constexpr std::int64_t zero = 0;
  static const Constant constant = Constant::copy(&zero, sizeof(zero));
  return constant;
}

Constant scalar(Type type, double value) {
  if (value == 0 && !std::signbit(value)) return shared_zero();
  std::int64_t bits = 0;
  write_element(type, &bits, 0, value);
  return Constant::copy(&bits, sizeof(bits));
}

Tensor add_constant(Builder& builder, Type type, const Dims& dims, Constant data) {
  return builder.add_tensor({.kind = TensorKind::constant,
                             .type = type,
                             .dims = dims,
                             .layout = row_major,
                             .constant = std::move(data)});
}

/// Where a position outside an axis of this length finds its value.
std::int64_t source_of(std::int64_t position, std::int64_t length, PadMode mode) {
  const std::int64_t period = mode == PadMode::wrap ? length : 2 * (length - 1);
  const std::int64_t phase = (position % period + period) % period;
  return phase < length ? phase : period - phase;
}

/// `count` positions from `first` on, all before x or all after it.
Tensor margin(Builder& builder, const Tensor& x, int axis, std::int64_t first, std::int64_t count,
              const PadOptions& options) {
  Dims dims = x.dims();
  const std::int64_t length = std::exchange(dims[axis], count);
  if (options.mode == PadMode::constant) {
    const Dims ones = Dims::filled(x.rank(), 1);
    return builder.broadcast(add_constant(builder, x.type(), ones, scalar(x.type(), options.value)),
                             dims);
  }
  if (length == 0) builder.fail("axis {} of {} has nothing to repeat", axis, builder.describe(x));
  if (options.mode == PadMode::edge || length == 1) {
    const std::int64_t edge = first < 0 ? 0 : length - 1;
    return builder.broadcast(slice(x, axis, edge, edge + 1), dims);
  }
  if (count > max_gathered_margin) {
    builder.fail("reflects or wraps by at most {} elements, got {}", max_gathered_margin, count);
  }
  std::vector<std::int64_t> sources(count);
  for (std::int64_t& source : sources) source = source_of(first++, length, options.mode);
  const Constant indices = Constant::copy(sources.data(), std::span(sources).size_bytes());
  return gather(x, add_constant(builder, s64, {count}, indices), axis);
}

Tensor cropped(const Builder& builder, const Tensor& x, int axis, std::int64_t before,
               std::int64_t after) {
  const std::int64_t length = x.dims()[axis];
  if (before >= 0 && after >= 0) return x;
  before = std::min<std::int64_t>(before, 0);
  after = std::min<std::int64_t>(after, 0);
  if (before < -length || after < -length - before) {
    builder.fail("crops more than axis {} of {} has", axis, builder.describe(x));
  }
  return slice(x, axis, -before, length + after);
}

Tensor extended(Builder& builder, const Tensor& x, int axis, std::int64_t before,
                std::int64_t after, const PadOptions& options) {
  std::vector<Input> parts;
  if (before > 0) parts.push_back({Role::x, margin(builder, x, axis, -before, before, options)});
  parts.push_back({Role::x, x});
  if (after > 0) {
    parts.push_back({Role::x, margin(builder, x, axis, x.dims()[axis], after, options)});
  }
  return parts.size() == 1 ? x : builder.add_operation(Concat{axis}, parts);
}

}  // namespace
}  // namespace detail

Tensor pad(const Tensor& x, const PadOptions& options) {
  detail::Builder builder("pad", x);
  const Dims& before = options.before;
  const Dims& after = options.after.empty() ? before : options.after;
  if (before.size() != x.rank() || after.size() != x.rank()) {
    builder.fail("needs an entry for each axis of {}, got {} before and {} after",
                 builder.describe(x), to_string(before), to_string(after));
  }
  Tensor result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    result = detail::cropped(builder, result, axis, before[axis], after[axis]);
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    result = detail::extended(builder, result, axis, before[axis], after[axis], options);
  }
  return result;
}

}  // namespace keirin
