// The data that candidates are checked on. No other part of the checker knows any operation.
#include <cmath>
#include <random>

#include "src/check/elements.hpp"
#include "src/core/fail.hpp"

namespace keirin {
namespace {

/// Fits every integer type, and keeps quantised results short of saturation.
constexpr double largest_integer = 7;

struct Interval {
  double low;
  double high;
};

/// Makes a sum of products about as large as one input, so that no activation flattens it.
double weight_bound(const Problem& problem) {
  const TensorSpec& w = problem[Role::w];
  if (bits_of(w.type) < bits_of(f16)) return 1;
  const std::int64_t terms =
      problem.kind() == OpKind::matmul ? w.dims[w.rank() - 2] : w.dims.from(2).product();
  return 2 / std::sqrt(std::max<std::int64_t>(terms, 4));
}

Interval ordinary_interval(Type type) {
  if (!is_integer(type)) return {-1, 1};
  return {std::max(-largest_integer, lowest_of(type)), largest_integer};
}

Interval interval_for(const Problem& problem, const Operand& operand) {
  const bool whole = is_integer(operand.spec.type);
  switch (operand.role) {
    case Role::key_length: {
      const auto keys = static_cast<double>(problem[Role::key].dims[2]);
      return {keys, keys};
    }
    case Role::indices:
      return {0, static_cast<double>(problem[Role::x].dims[problem.as<Gather>().axis] - 1)};
    case Role::x_zero_point:
    case Role::w_zero_point:
      return {0, 3};
    case Role::x_scale:
    case Role::w_scale:
      return whole ? Interval{1, 2} : Interval{0.0625, 0.25};
    case Role::log_sum_exp:
      return {4, 6};
    case Role::variance:
    case Role::extra:
      return whole ? Interval{1, 3} : Interval{0.5, 1.5};  // It may be a divisor.
    default:
      break;
  }
  const auto* reduce = std::get_if<Reduce>(&problem.operation);
  if (reduce != nullptr && reduce->mode == ReduceMode::product) return {0.99, 1.01};
  if (whole || operand.role != Role::w) return ordinary_interval(operand.spec.type);
  return {-weight_bound(problem), weight_bound(problem)};
}

/// A tap of the window at `position` that lies inside the input, or -1 if there is none.
std::int64_t tap_inside(const PoolGradient& pool, const Dims& dims, std::int64_t position) {
  std::minstd_rand random(position + 1);
  const Window& window = pool.forward.window;
  std::int64_t index = 0;
  std::int64_t pitch = 1;
  for (int axis = window.size.size() - 1; axis >= 0; --axis) {
    const std::int64_t start =
        position % dims[axis + 2] * window.stride[axis] - window.padding[axis];
    const std::int64_t dilation = window.dilation[axis];
    const auto taps_before = [&](std::int64_t coordinate) {
      return std::clamp<std::int64_t>((coordinate - start + dilation - 1) / dilation, 0,
                                      window.size[axis]);
    };
    const std::int64_t inside = taps_before(pool.input_size[axis]) - taps_before(0);
    if (inside == 0) return -1;
    index += pitch * (taps_before(0) + static_cast<std::int64_t>(random() % inside));
    pitch *= window.size[axis];
    position /= dims[axis + 2];
  }
  return index;
}

Fill fill_within(Type type, Interval interval) {
  if (type == boolean) return {[](double uniform) { return uniform < 0.75; }};
  return {[=](double uniform) { return std::lerp(interval.low, interval.high, uniform); }};
}

}  // namespace

Fill detail::ordinary_fill(Type type) { return fill_within(type, ordinary_interval(type)); }

Fill valid_fill(const Problem& problem, int slot) {
  if (slot < 0 || slot >= std::ssize(problem.operands) ||
      problem.operands[slot].access == Access::written) {
    fail("valid_fill: the problem has no input in slot {}", slot);
  }
  const Operand& operand = problem.operands[slot];
  const auto* pool = std::get_if<PoolGradient>(&problem.operation);
  if (pool == nullptr || operand.role != Role::indices) {
    return fill_within(operand.spec.type, interval_for(problem, operand));
  }
  const double no_tap = operand.spec.type == u8 ? highest_of(u8) : -1;
  return {.at = [=, pool = *pool, dims = operand.spec.dims](std::int64_t position) {
    const std::int64_t tap = tap_inside(pool, dims, position);
    return tap < 0 ? no_tap : static_cast<double>(tap);
  }};
}

}  // namespace keirin
