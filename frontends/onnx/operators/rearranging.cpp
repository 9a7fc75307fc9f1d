// Operators that join, cut and pad tensors, at places that are known while tracing.
#include <cmath>

#include "frontends/onnx/operators/blocks.hpp"
#include "frontends/onnx/run/arrays.hpp"
#include "frontends/onnx/run/routine.hpp"

namespace keirin::detail::onnx {
namespace {

/// No axis is as long as this, so arithmetic on bounds that are clamped to it cannot overflow.
constexpr std::int64_t beyond_any_axis = std::int64_t{1} << 57;

Results concatenate(const Call& call) { return concatenated(call.rest("x"), call.integer("axis")); }

void concatenate_arrays(Execution& execution) {
  std::vector<Array> parts;
  parts.reserve(execution.operands.size());
  for (const Held& operand : execution.operands) parts.push_back(*operand.array);
  execution.results = {{join(parts, execution.node.integer("axis"), false)}};
}

Results split_evenly_or_by_sizes(const Call& call) {
  const Tensor x = call["x"];
  const int axis = axis_in(call.integer("axis", 0), x.rank());
  const Size length = x.shape()[axis];
  Sizes sizes = call.sizes("split");
  if (sizes.empty()) {
    const std::int64_t parts = call.integer("num_outputs", call.result_count());
    if (parts < call.result_count() || parts > std::ssize(call.node.origin->outputs)) {
      fail("num_outputs is {}, but the node has {} outputs", parts, call.result_count());
    }
    const Size each = (length + parts - 1) / parts;
    for (std::int64_t part = 0; part < parts; ++part) {
      sizes.push_back(std::min((part + 1) * each, length) - std::min(part * each, length));
    }
  }
  return split_by(x, axis, sizes);
}

/// A bound of a slice, counted from the front and clamped.
Size bound_in(Size length, Size bound, Size lowest, Size highest) {
  if (bound.is_fixed() && bound >= beyond_any_axis) return highest;
  if (bound.is_fixed() && bound <= -beyond_any_axis) return lowest;
  return bound < 0 ? std::max(bound + length, lowest) : std::min(bound, highest);
}

/// It is a view, unless it runs backwards.
Tensor sliced(const Call& call, const Tensor& x, int axis, Size start, Size end,
              std::int64_t step) {
  if (step == 0) fail("a step must not be 0");
  const Size length = x.shape()[axis];
  if (step > 0) {
    const Size first = bound_in(length, start, 0, length);
    const Size last = std::max(first, bound_in(length, end, 0, length));
    return slice(x, axis, first, last, std::min(step, beyond_any_axis));
  }
  if (length == 0) return x;
  step = std::max(step, -beyond_any_axis);
  const Size first = bound_in(length, start, 0, length - 1);
  const Size span = first - bound_in(length, end, -1, length - 1);
  if (span <= 0) return slice(x, axis, 0, 0);
  const Tensor offsets = pointwise(Function::mul, call.positions((span - 1) / -step + 1), step);
  return gather(x, offsets + call.scalar_of(first), axis);
}

Results take_slice(const Call& call) {
  Tensor x = call["x"];
  const Shape starts(call.sizes("starts"));
  const Shape ends(call.sizes("ends"));
  Dims axes = call.integers("axes");
  Dims steps = call.integers("steps");
  if (axes.empty()) axes = axes_from(0, starts.size());
  if (steps.empty()) steps = Dims::filled(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("has {} starts, {} ends, {} axes and {} steps", starts.size(), ends.size(), axes.size(),
         steps.size());
  }
  for (int index = 0; index < axes.size(); ++index) {
    x = sliced(call, x, axis_in(axes[index], x.rank()), starts[index], ends[index], steps[index]);
  }
  return call.view(x);
}

Results padded(const Call& call) {
  const Tensor x = call["x"];
  const Dims axes = call.has("axes") ? call.integers("axes") : axes_from(0, x.rank());
  const Sizes pads = call.sizes("pads");
  if (std::ssize(pads) != 2 * axes.size()) {
    fail("{} axes need {} pads, got {}", axes.size(), 2 * axes.size(), pads.size());
  }
  using enum PadMode;
  PadOptions options = {
      Shape::filled(x.rank(), 0), Shape::filled(x.rank(), 0),
      call.choice<PadMode>(
          "mode", {{"constant", constant}, {"edge", edge}, {"reflect", reflect}, {"wrap", wrap}})};
  for (int index = 0; index < axes.size(); ++index) {
    options.before[axis_in(axes[index], x.rank())] = pads[index];
    options.after[axis_in(axes[index], x.rank())] = pads[axes.size() + index];
  }
  if (options.mode != constant) return pad(x, options);
  // One side may crop into the other's margin.
  PadOptions crop;
  for (int axis = 0; axis < x.rank(); ++axis) {
    crop.before.push_back(std::min<Size>(options.before[axis], 0));
    crop.after.push_back(std::min<Size>(options.after[axis], 0));
    options.before[axis] -= crop.before[axis];
    options.after[axis] -= crop.after[axis];
  }
  const OptionalTensor value = call.optional("value");
  const bool is_given = value && value->shape().product() != 0;
  const std::optional<double> known =
      is_given ? call.uniform("value") : call.node.number("value", 0);
  const bool is_exact = known && !(is_integer(x.type()) && std::abs(*known) >= 0x1p53);
  options.value = is_exact ? *known : 0;
  const Tensor y = pad(pad(x, options), crop);
  if (is_exact) return y;
  const Tensor is_inside = pad(pad(call.filled(boolean, 1, x.shape()), options), crop);
  return select(is_inside, y, reshape(*value, {}));
}

Results center_crop_pad(const Call& call) {
  const Tensor x = call["x"];
  const Dims axes = call.has("axes") ? call.integers("axes") : axes_from(0, x.rank());
  const Shape sizes(call.sizes("shape"));
  if (sizes.size() != axes.size())
    fail("{} axes need as many sizes, got {}", axes.size(), to_string(sizes));
  PadOptions options = {Shape::filled(x.rank(), 0), Shape::filled(x.rank(), 0)};
  for (int index = 0; index < axes.size(); ++index) {
    const int axis = axis_in(axes[index], x.rank());
    const Size growth = sizes[index] - x.shape()[axis];
    options.before[axis] = growth < 0 ? -(-growth / 2) : growth / 2;
    options.after[axis] = growth - options.before[axis];
  }
  return pad(x, options);
}

}  // namespace

Tensor concatenated(const std::vector<Tensor>& parts, std::int64_t axis) {
  for (const Tensor& part : parts) check_same_types(parts[0], part);
  return parts.size() == 1 ? parts[0] : concat(parts, axis_in(axis, parts[0].rank()));
}

std::vector<Tensor> split_by(const Tensor& x, int axis, const Sizes& sizes) {
  Size total = 0;
  for (const Size size : sizes) total += size;
  if (total != x.shape()[axis] || std::ranges::any_of(sizes, [](Size size) { return size < 0; })) {
    fail("the {} sizes do not add up to axis {} of {}", sizes.size(), axis, to_string(x.shape()));
  }
  std::vector<Tensor> parts;
  Size begin = 0;
  for (const Size size : sizes) {
    parts.push_back(slice(x, axis, begin, begin + size));
    begin += size;
  }
  return parts;
}

std::vector<Operator> rearranging_operators() {
  return {
      {"CenterCropPad", center_crop_pad, "x shape!", "axes"},
      {"Concat", concatenate, "x...", "axis", Flow::keeps, 1, false, {}, concatenate_arrays},
      {"Pad", padded, "x pads! value? axes!?", "mode pads value", Flow::picks},
      {"Slice", take_slice, "x starts! ends! axes!? steps!?", "axes ends starts", Flow::picks},
      {"Split", split_evenly_or_by_sizes, "x split!?", "axis num_outputs split", Flow::picks,
       max_results},
  };
}

}  // namespace keirin::detail::onnx
