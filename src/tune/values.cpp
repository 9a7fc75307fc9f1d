#include "src/tune/values.hpp"

#include <cmath>
#include <cstring>
#include <random>

namespace keirin::detail {
namespace {

/// Converting every element would take longer than the race, so this many are drawn and then
/// repeated. It is twice a prime: whole bytes of any type, and no likely stride's divisor.
constexpr std::int64_t period = 2 * 4099;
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
  if (whole) return {std::max(-largest_integer, lowest_of(operand.spec.type)), largest_integer};
  const double bound = operand.role == Role::w ? weight_bound(problem) : 1;
  return {-bound, bound};
}

/// A tap of the window at `position` that lies inside the input, or -1 if there is none.
std::int64_t tap_inside(const PoolGradient& pool, const Dims& dims, std::int64_t position,
                        std::minstd_rand& random) {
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

}  // namespace

void fill_input(const Problem& problem, int slot, std::span<std::byte> bytes) {
  const Operand& operand = problem.operands[slot];
  const TensorSpec& spec = operand.spec;
  std::minstd_rand random(slot + 1);
  if (operand.role == Role::indices && problem.kind() == OpKind::pool_gradient) {
    const double no_tap = spec.type == u8 ? highest_of(u8) : -1;
    return for_each_element(spec, [&](std::int64_t position, std::int64_t offset) {
      const std::int64_t tap = tap_inside(problem.as<PoolGradient>(), spec.dims, position, random);
      write_element(spec.type, bytes.data(), offset, tap < 0 ? no_tap : static_cast<double>(tap));
    });
  }
  const Interval interval = interval_for(problem, operand);
  std::uniform_real_distribution<double> draw(interval.low, interval.high);
  const int bits = bits_of(spec.type);
  const std::int64_t drawn = std::min(period, std::ssize(bytes) * 8 / bits);
  for (std::int64_t i = 0; i < drawn; ++i) {
    const double value = spec.type == boolean ? random() % 4 != 0 : draw(random);
    write_element(spec.type, bytes.data(), i, value);
  }
  for (std::size_t done = drawn * bits / 8; done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
}

}  // namespace keirin::detail
