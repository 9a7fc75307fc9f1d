// Sequences. One that stays within a stage is a list of tensors, and costs nothing when the model
// runs. Any other is a list of arrays, so each operator has a form for either.
#include "frontends/onnx/operators/blocks.hpp"
#include "frontends/onnx/run/arrays.hpp"
#include "frontends/onnx/run/routine.hpp"

namespace keirin::detail::onnx {
namespace {

/// Counted from the front. There is one more place for an insertion than there are elements.
std::int64_t place_in(std::size_t count, std::optional<std::int64_t> position, bool inserts) {
  const auto size = static_cast<std::int64_t>(count);
  const std::int64_t last = inserts ? size : size - 1;
  const std::int64_t given = position.value_or(last);
  if (given < -size || given > last) fail("position {} is outside a sequence of {}", given, size);
  return given < 0 ? given + size : given;
}

/// Parts of one size, but for the last.
std::vector<std::int64_t> even_sizes(std::int64_t length, std::int64_t each) {
  if (each < 1) fail("the size of a part must be positive, got {}", each);
  if (length / each > max_results) fail("would split into more than {} parts", max_results);
  std::vector<std::int64_t> sizes(length / each, each);
  if (length % each != 0) sizes.push_back(length % each);
  return sizes;
}

// On tensors --------------------------------------------------------------------------------------

const std::vector<Tensor>& list_in(const Call& call) { return call.operand("list").list; }

std::int64_t place_in(const Call& call, bool inserts) {
  return place_in(list_in(call).size(),
                  call.has("position") ? std::optional(call.integer("position")) : std::nullopt,
                  inserts);
}

Results construct(const Call& call) { return call.rest("x"); }
Results at(const Call& call) { return list_in(call)[place_in(call, false)]; }
Results length(const Call& call) { return call.scalar_of(list_in(call).size()); }

Results insert(const Call& call) {
  std::vector<Tensor> list = list_in(call);
  list.insert(list.begin() + place_in(call, true), call["x"]);
  return list;
}

Results erase(const Call& call) {
  std::vector<Tensor> list = list_in(call);
  list.erase(list.begin() + place_in(call, false));
  return list;
}

Results split_up(const Call& call) {
  const Tensor x = call["x"];
  const int axis = axis_in(call.integer("axis", 0), x.rank());
  if (call.has("split") && call["split"].rank() > 0) return split_by(x, axis, call.sizes("split"));
  const std::vector sizes = even_sizes(x.shape()[axis].fix(), call.integer("split", 1));
  std::vector<Tensor> parts = split_by(x, axis, {sizes.begin(), sizes.end()});
  if (call.has("split") || call.flag("keepdims", true)) return parts;
  for (Tensor& part : parts) part = reshape(part, replaced(x.shape(), axis, {}));
  return parts;
}

Results join_up(const Call& call) {
  std::vector<Tensor> parts = list_in(call);
  if (parts.empty()) fail("the sequence is empty");
  if (!call.flag("new_axis")) return concatenated(parts, call.integer("axis"));
  const int axis = axis_in(call.integer("axis"), parts[0].rank() + 1);
  for (Tensor& part : parts) part = reshape(part, with_axis(part.shape(), axis));
  return concatenated(parts, axis);
}

// On arrays ---------------------------------------------------------------------------------------

std::vector<Array>& give_list(Execution& execution) {
  execution.results = {{.list = std::make_shared<std::vector<Array>>()}};
  return *execution.results[0].list;
}

/// The first operand as the result, copied only if something else holds it.
std::vector<Array>& give_changed_list(Execution& execution) {
  Held& given = execution.operands[0];
  if (given.list.use_count() > 1) return give_list(execution) = *given.list;
  return *execution.results.emplace_back(given).list;
}

std::int64_t place_in(const Execution& execution, bool inserts) {
  const std::optional<Array>& position = execution.operands.back().array;
  return place_in(execution.operands[0].list->size(),
                  position ? std::optional(integer_in(*position)) : std::nullopt, inserts);
}

void construct_arrays(Execution& execution) {
  std::vector<Array>& list = give_list(execution);
  for (const Held& operand : execution.operands) list.push_back(*operand.array);
}

void array_at(Execution& execution) {
  execution.results = {{(*execution.operands[0].list)[place_in(execution, false)]}};
}

void count_arrays(Execution& execution) {
  execution.results = {{scalar_array(s64, std::ssize(*execution.operands[0].list))}};
}

void insert_array(Execution& execution) {
  const std::int64_t place = place_in(execution, true);
  std::vector<Array>& list = give_changed_list(execution);
  list.insert(list.begin() + place, *execution.operands[1].array);
}

void erase_array(Execution& execution) {
  const std::int64_t place = place_in(execution, false);
  std::vector<Array>& list = give_changed_list(execution);
  list.erase(list.begin() + place);
}

void split_array(Execution& execution) {
  const Array& x = *execution.operands[0].array;
  const std::optional<Array>& given = execution.operands[1].array;
  const int axis = axis_in(execution.node.integer("axis", 0), x.spec.rank());
  const std::int64_t total = x.spec.dims[axis];
  const std::vector sizes = given && given->spec.rank() > 0
                                ? integers_in(*given)
                                : even_sizes(total, given ? integer_in(*given) : 1);
  const bool keeps_axis = given || execution.node.integer("keepdims", 1) != 0;
  std::vector<Array>& list = give_list(execution);
  std::int64_t begin = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > total - begin) break;
    list.push_back(keeps_axis ? slice_of(x, axis, begin, size) : entry_of(x, axis, begin));
    begin += size;
  }
  if (list.size() != sizes.size() || begin != total) {
    fail("the {} sizes do not add up to axis {} of {}", sizes.size(), axis, to_string(x.spec.dims));
  }
}

void join_arrays(Execution& execution) {
  const Node& node = execution.node;
  execution.results = {
      {join(*execution.operands[0].list, node.integer("axis"), node.integer("new_axis", 0) != 0)}};
}

}  // namespace

std::vector<Operator> sequence_operators() {
  using enum Flow;
  return {
      {"ConcatFromSequence", join_up, "list*", "axis new_axis", keeps, 1, false, {}, join_arrays},
      {"SequenceAt", at, "list* position!", "", picks, 1, false, {}, array_at},
      {"SequenceConstruct", construct, "x...", "", keeps, 1, true, {}, construct_arrays},
      {"SequenceEmpty", construct, "", "dtype", keeps, 1, true, {}, construct_arrays},
      {"SequenceErase", erase, "list* position!?", "", picks, 1, true, {}, erase_array},
      {"SequenceInsert", insert, "list* x position!?", "", keeps, 1, true, {}, insert_array},
      {"SequenceLength", length, "list*~", "", keeps, 1, false, {}, count_arrays},
      {"SplitToSequence", split_up, "x split!?", "axis keepdims", keeps, 1, true, {}, split_array},
  };
}

}  // namespace keirin::detail::onnx
