// Operators that pick or place elements by index.
#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

/// The first index, if they are constant, consecutive and within the axis.
std::optional<Size> start_of_run(const Call& call, Size length) {
  const Tensor indices = call["indices"];
  if (!call.operand("indices").is_readable || !is_integer(indices.type())) return std::nullopt;
  const Size count = indices.shape().product();
  if (count == 0 || count > Trace::max_known_elements) return std::nullopt;
  const Sizes values = call.trace.sizes_in(indices);
  for (std::size_t index = 1; index < values.size(); ++index) {
    if (values[index] <= values[index - 1] || values[index] - 1 != values[index - 1])
      return std::nullopt;
  }
  if (values[0] < -length || values.back() >= (values[0] < 0 ? 0 : length)) return std::nullopt;
  return values[0] < 0 ? values[0] + length : values[0];
}

Results gather_slices(const Call& call) {
  const Tensor x = call["x"];
  const Tensor indices = call["indices"];
  const int axis = axis_in(call.integer("axis", 0), x.rank());
  const std::optional<Size> start = start_of_run(call, x.shape()[axis]);
  if (!start) return gather(x, indices, axis);
  const Tensor view = slice(x, axis, *start, *start + indices.shape().product());
  return call.view(reshape(view, replaced(x.shape(), axis, indices.shape())));
}

Results gather_each(const Call& call) {
  return gather_elements(call["x"], call["indices"],
                         axis_in(call.integer("axis", 0), call["x"].rank()));
}

Results gather_nd(const Call& call) {
  const std::int64_t batch_axes = call.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes > max_rank) fail("batch_dims {} is out of range", batch_axes);
  return gather_coordinates(call["x"], call["indices"], static_cast<int>(batch_axes));
}

ScatterMode mode_of(const Call& call) {
  using enum ScatterMode;
  return call.choice<ScatterMode>("reduction", {{"none", replace},
                                                {"add", sum},
                                                {"mul", product},
                                                {"min", min},
                                                {"max", max},
                                                {"mean", mean}});
}

Results scatter_each(const Call& call) {
  const int axis = axis_in(call.integer("axis", 0), call["x"].rank());
  return scatter(call["x"], call["indices"], call["updates"],
                 {Indexing::elements, axis, mode_of(call)});
}

Results scatter_nd(const Call& call) {
  const Tensor x = call["x"];
  const Tensor indices = call["indices"];
  const Scatter options = {Indexing::coordinates, 0, mode_of(call)};
  const int last = axis_in(-1, indices.rank());
  if (indices.shape()[last] != 0) return scatter(x, indices, call["updates"], options);
  // Without coordinates, each update is of the whole.
  const Tensor zeros = call.filled(s64, 0, replaced(indices.shape(), last, {1}));
  return reshape(scatter(reshape(x, joined({{1}, x.shape()})), zeros, call["updates"], options),
                 x.shape());
}

Results update_cache(const Call& call) {
  const Tensor cache = call["cache"];
  const Tensor updates = call["updates"];
  const Tensor starts = call.has("starts") ? call["starts"] : call.filled(s64, 0, {1});
  const int axis = axis_in(call.integer("axis", -2), cache.rank());
  if (call.choice<bool>("mode", {{"linear", true}, {"circular", false}})) {
    return update_slice(cache, updates, starts, axis);
  }
  const Shape shape = shape_of_rank(updates, cache.rank());
  const Tensor unwrapped =
      along(starts, 0, cache.rank()) + along(call.positions(shape[axis]), axis, cache.rank());
  const Tensor positions =
      apply(Function::remainder, unwrapped, call.scalar_of(cache.shape()[axis]));
  return scatter(cache, broadcast(positions, shape), updates, {Indexing::elements, axis});
}

Results one_hot(const Call& call) {
  const Tensor indices = call["indices"];
  const int rank = indices.rank() + 1;
  const int axis = axis_in(call.integer("axis", -1), rank);
  const Tensor depth = stored(reshape(call["depth"], {}), s64);
  const Tensor labels = stored(reshape(indices, with_axis(indices.shape(), axis)), s64);
  const Tensor classes = along(call.positions(call.trace.sizes_in(depth)[0]), axis, rank);
  const Tensor is_hot = apply(Function::bit_or, apply(Function::eq, labels, classes),
                              apply(Function::eq, labels, classes - depth));
  const Tensor values = reshape(call["values"], {2});
  return select(is_hot, slice(values, 0, 1, 2), slice(values, 0, 0, 1));
}

Results reverse_sequences(const Call& call) {
  const Tensor x = call["x"];
  const int time = axis_in(call.integer("time_axis", 0), x.rank());
  const Tensor lengths =
      along(call["lengths"], axis_in(call.integer("batch_axis", 1), x.rank()), x.rank());
  const Tensor steps = along(call.positions(x.shape()[time]), time, x.rank());
  const Tensor mirrored = pointwise(Function::sub, lengths - steps, std::int64_t{1});
  const Tensor sources = select(apply(Function::lt, steps, lengths), mirrored, steps);
  return gather_elements(x, broadcast(sources, x.shape()), time);
}

Results negative_log_likelihood(const Call& call) {
  const Tensor x = widened(call["x"]);
  const Tensor zero = call.scalar(x.type(), 0);
  Tensor target = call["target"];
  OptionalTensor is_ignored;
  if (call.has("ignore_index")) {
    is_ignored = pointwise(Function::eq, target, call.integer("ignore_index"));
    target = select(*is_ignored, call.scalar(target.type(), 0), target);
  }
  const Shape shape = target.shape();
  const Tensor classes = reshape(target, with_axis(shape, 1));
  Tensor weights = call.has("weight") ? gather(widened(call["weight"]), target)
                                      : call.filled(x.type(), 1, shape);
  Tensor loss = linear(reshape(gather_elements(x, classes, 1), shape), -1) * weights;
  if (is_ignored) {
    weights = select(*is_ignored, zero, weights);
    loss = select(*is_ignored, zero, loss);
  }
  const auto total = [](const Tensor& terms) {
    return reshape(reduce(terms, {ReduceMode::sum, axes_from(0, terms.rank())}), {});
  };
  const Tensor y = call.choice<Tensor>(
      "reduction", {{"mean", total(loss) / total(weights)}, {"sum", total(loss)}, {"none", loss}});
  return stored(y, call["x"].type());
}

}  // namespace

std::vector<Operator> indexing_operators() {
  return {
      {"Gather", gather_slices, "x indices", "axis", Flow::picks},
      {"GatherElements", gather_each, "x indices", "axis", Flow::picks},
      {"GatherND", gather_nd, "x indices", "batch_dims", Flow::picks},
      {"NegativeLogLikelihoodLoss", negative_log_likelihood, "x target weight?",
       "ignore_index reduction"},
      {"OneHot", one_hot, "indices depth! values", "axis"},
      {"ReverseSequence", reverse_sequences, "x lengths", "batch_axis time_axis"},
      {"Scatter", scatter_each, "x indices updates", "axis", Flow::places},
      {"ScatterElements", scatter_each, "x indices updates", "axis reduction", Flow::places},
      {"ScatterND", scatter_nd, "x indices updates", "reduction", Flow::places},
      {"TensorScatter", update_cache, "cache updates starts?", "axis mode"},
  };
}

}  // namespace keirin::detail::onnx
