// Padding by copies. x goes to the middle of the result, and the margins of one axis after another
// are then copied from what the result holds already.
#include "engines/cuda/kernels/expression.hpp"

namespace keirin::cuda_plugin::kernels {
namespace {

/// The part of the result that is filled, which grows along one axis.
struct Filled {
  /// Fills `count` positions from `to` on, from `from`, `from + direction` and so on.
  void copy(std::int64_t to, std::int64_t count, std::int64_t from, int direction) {
    if (count == 0) return;
    Dims part = dims;
    part[axis] = count;
    Strided source = result;
    Strided target = result;
    source.start += (from - begin) * result.strides[axis];
    source.strides[axis] *= direction;
    target.start += (to - begin) * result.strides[axis];
    schedule_map(schedule, part, {source}, target);
    dims[axis] += count;
    if (to > begin) return;
    begin = to;
    result.start = target.start;
  }

  std::int64_t end() const { return begin + dims[axis]; }

  Schedule& schedule;
  Strided result;  ///< It starts at the part's first element.
  Dims dims;
  int axis = 0;
  std::int64_t begin = 0;
};

void fill_margins(Filled& filled, std::int64_t padded, PadMode mode) {
  const std::int64_t length = filled.dims[filled.axis];
  if (mode == PadMode::edge || length == 1) {
    filled.copy(filled.end(), padded - filled.end(), filled.end() - 1, 0);
    return filled.copy(0, filled.begin, filled.begin, 0);
  }
  if (mode == PadMode::reflect) {
    filled.copy(filled.end(), std::min(padded - filled.end(), length - 1), filled.end() - 2, -1);
    const std::int64_t count = std::min(filled.begin, length - 1);
    filled.copy(filled.begin - count, count, filled.begin + count, -1);
  }
  // The rest repeats. Each copy takes all the whole periods so far, so long margins need few.
  const std::int64_t period = mode == PadMode::wrap ? length : 2 * (length - 1);
  while (filled.dims[filled.axis] < padded) {
    const std::int64_t shift = filled.dims[filled.axis] / period * period;
    filled.copy(filled.end(), std::min(padded - filled.end(), shift), filled.end() - shift, 1);
    const std::int64_t count = std::min(filled.begin, shift);
    filled.copy(filled.begin - count, count, filled.begin - count + shift, 1);
  }
}

}  // namespace

void schedule_pad(Schedule& schedule, const Problem& problem) {
  const auto& pad = problem.as<Pad>();
  const Dims& padded = problem[Role::result].dims;
  if (padded.product() == 0) return;
  Filled filled{schedule, operand(problem, Role::result), problem[Role::x].dims};
  for (int axis = 0; axis < padded.size(); ++axis) {
    filled.result.start += pad.before[axis] * filled.result.strides[axis];
  }
  schedule_map(schedule, filled.dims, {operand(problem, Role::x)}, filled.result);
  for (; filled.axis < padded.size(); ++filled.axis) {
    filled.begin = pad.before[filled.axis];
    fill_margins(filled, padded[filled.axis], pad.mode);
  }
}

}  // namespace keirin::cuda_plugin::kernels
