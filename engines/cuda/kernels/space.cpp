#include "engines/cuda/kernels/space.hpp"

#include <map>

namespace keirin::cuda_plugin::kernels {
namespace {

/// The positions between neighbours along an axis.
std::int64_t positions_within(const Space& space, std::int64_t axis) {
  const auto* place = std::ranges::find(space.order, axis);
  if (place == space.order.end()) return 1;
  return extent_of(space.dims, Dims(std::span(place + 1, space.order.end())));
}

/// A coordinate is `position / within - extent * (position / (within * extent))`. Summed over the
/// axes, the two terms of a divisor cancel wherever one axis continues another.
void set_terms(View& view, const Space& space, const Strided& tensor) {
  std::map<std::int64_t, std::uint64_t> steps;
  for (const std::int64_t axis : space.order) {
    const std::int64_t within = positions_within(space, axis);
    const auto stride = static_cast<std::uint64_t>(tensor.strides[axis]);
    steps[within * tensor.groups[axis]] += stride;
    steps[within * space.dims[axis]] -= stride * (space.dims[axis] / tensor.groups[axis]);
  }
  for (const auto& [divisor, step] : steps) {
    if (step == 0 || divisor >= space.elements()) continue;
    if (divisor == 1) {
      view.step = step;
    } else if (view.term_count < std::ssize(view.terms)) {
      view.terms[view.term_count++] = {Divisor(divisor), step};
    } else {
      throw Error(ErrorCode::unsupported, "needs fewer axes with groups");
    }
  }
}

bool is_small(const Space& space, const Strided& tensor) {
  std::int64_t last = tensor.start;
  for (const std::int64_t axis : space.order) {
    if (tensor.strides[axis] < 0) continue;  // A mirror image starts at its highest offset.
    last += (space.dims[axis] - 1) / tensor.groups[axis] * tensor.strides[axis];
  }
  return std::max(last, space.elements()) <= INT32_MAX;
}

/// Whether every run starts at a multiple of the elements of one wide access.
bool has_aligned_runs(const Space& space, const Strided& tensor) {
  std::int64_t all = tensor.start | tensor.own_strides;
  for (const std::int64_t axis : except(space.order, space.line)) all |= tensor.strides[axis];
  return all % (bits_of(tensor.type) == 32 ? lanes / 2 : lanes) == 0;
}

}  // namespace

// Granlund and Montgomery's multipliers, for dividends of 31 and of 63 bits.
Divisor::Divisor(std::int64_t value) {
  const auto divisor = static_cast<std::uint64_t>(std::max<std::int64_t>(value, 1));
  shift_ = static_cast<int>(std::bit_width(divisor - 1));
  wide_ = static_cast<std::uint64_t>((__uint128_t{1} << (63 + shift_)) / divisor) + 1;
  narrow_ = static_cast<std::uint32_t>((wide_ - 1) >> 32) + 1;
}

Strided Strided::without(int axis) const {
  Strided rest = *this;
  rest.own_strides |= strides[axis];
  rest.strides[axis] = 0;
  return rest;
}

Strided operand_in(const Problem& problem, int slot) {
  const TensorSpec& spec = problem.operands[slot].spec;
  Strided tensor{slot, spec.type};
  for (int axis = 0; axis < spec.rank(); ++axis) {
    if (spec.dims[axis] != 1) tensor.strides[axis] = spec.strides[axis];
  }
  return tensor;
}

Strided operand(const Problem& problem, Role role) {
  return problem.has(role) ? operand_in(problem, problem.slot(role)) : Strided{};
}

Strided operand_over(const Problem& problem, Role role, const Dims& whole) {
  Strided tensor = operand(problem, role);
  for (int axis = 0; tensor.present() && axis < whole.size(); ++axis) {
    const std::int64_t own = problem[role].dims[axis];
    if (own > 1 && whole[axis] > own) tensor.groups[axis] = whole[axis] / own;
  }
  return tensor;
}

Dims memory_order(const Dims& dims, const Strided& tensor) {
  Dims order;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1) order.push_back(axis);
  }
  // An axis that repeats its elements counts as outermost.
  std::ranges::sort(order, std::greater(), [&](std::int64_t axis) {
    return std::pair(tensor.strides[axis] == 0 ? INT64_MAX : tensor.strides[axis], -axis);
  });
  return order;
}

Dims even_tail(const Dims& dims, const Dims& axes, const Tensors& tensors) {
  int first = std::max(axes.size() - 1, 0);
  const auto continues = [&](const Strided& tensor) {
    return tensor.strides[axes[first - 1]] == tensor.strides[axes[first]] * dims[axes[first]];
  };
  while (first > 0 && std::ranges::all_of(tensors, continues)) --first;
  return axes.from(first);
}

Dims joined(Dims first, const Dims& second) {
  for (const std::int64_t value : second) first.push_back(value);
  return first;
}

Dims except(const Dims& axes, const Dims& dropped) {
  Dims rest;
  for (const std::int64_t axis : axes) {
    if (!dropped.contains(axis)) rest.push_back(axis);
  }
  return rest;
}

Runs Space::runs() const {
  const std::int64_t length = std::max<std::int64_t>(extent_of(dims, line), 1);
  const std::int64_t inner = line.empty() ? 1 : positions_within(*this, line.back());
  const std::int64_t per_line = ceil_div(length, lanes);
  return {.count = elements() / length * per_line,
          .length = length,
          .inner = {inner},
          .per_line = {per_line},
          .contiguous = inner == 1 && length % lanes == 0,
          .interleaved = length % lanes != 0 && !has_own_runs,
          .short_count = static_cast<int>(length / per_line),
          .longer_runs = length % per_line};
}

Coordinate Space::coordinate(int axis) const {
  return {Divisor(positions_within(*this, axis)), {dims[axis]}};
}

View Space::view(const Strided& tensor) const {
  View view{.slot = tensor.slot,
            .type = tensor.type,
            .is_small = is_small(*this, tensor),
            .bytes = bits_of(tensor.type) / 8,
            .start = tensor.start};
  set_terms(view, *this, tensor);
  if (line.empty()) return view;
  const Runs cut = runs();
  view.lane_stride = tensor.strides[line.back()] * (cut.interleaved ? cut.per_line.size : 1);
  view.packed = view.lane_stride == 1 && cut.length % lanes == 0 && has_aligned_runs(*this, tensor);
  return view;
}

Space streaming_space(const Dims& dims, const Tensors& tensors, int fixed) {
  Space space{dims, memory_order(dims, tensors.front())};
  for (Dims rest = space.order; !rest.empty() && extent_of(dims, space.line) < lanes;) {
    const Dims line = even_tail(dims, rest, tensors);
    if (!line.contains(fixed) && extent_of(dims, line) > extent_of(dims, space.line))
      space.line = line;
    rest = except(rest, line);
  }
  return space;
}

}  // namespace keirin::cuda_plugin::kernels
