// Branches and loops, which the interpreter runs. Most `If`s never get here: they are traced, with
// a guard on their condition.
#include "frontends/onnx/call.hpp"
#include "frontends/onnx/run/arrays.hpp"
#include "frontends/onnx/run/routine.hpp"

namespace keirin::detail::onnx {
namespace {

using Arrays = std::vector<Array>;

void choose(Execution& execution) {
  execution.results =
      execution.run_block(integer_in(*execution.operands[0].array) != 0 ? 0 : 1, {});
}

/// What all iterations gave for one output of the body. Without any, only its declaration tells.
Array stacked(const Arrays& entries, const Block& body, std::size_t output, std::int64_t axis) {
  if (!entries.empty()) return join(entries, axis, true);
  const ModelPort& declared = body.declared->outputs[output];
  const std::optional<Type> type = body.output_types[output];
  if (!type) fail("has no iterations, so its body must declare the type of \"{}\"", declared.name);
  Shape shape;
  for (const Dimension& size : declared.dims.value_or(std::vector<Dimension>())) {
    shape.push_back(std::holds_alternative<std::int64_t>(size) ? std::get<std::int64_t>(size) : 0);
  }
  return Array::allocate(*type, fix(with_axis(shape, axis_in(axis, shape.size() + 1), 0)));
}

/// Moves the outputs that are not carried to the next iteration into their lists.
void collect(std::vector<Held>& outputs, std::vector<Arrays>& scans) {
  const std::size_t first = outputs.size() - scans.size();
  for (std::size_t scan = 0; scan < scans.size(); ++scan) {
    scans[scan].push_back(std::move(*outputs[first + scan].array));
  }
  outputs.resize(first);
}

void loop(Execution& execution) {
  std::vector<Held> state =
      std::move(execution.operands);  // A count, a condition, and the carried.
  const Block& body = execution.node.blocks[0];
  const std::int64_t trips =
      state[0].array ? integer_in(*state[0].array) : std::numeric_limits<std::int64_t>::max();
  state.erase(state.begin());
  if (!state[0].array) state[0].array = scalar_array(boolean, 1);
  std::vector<Arrays> scans(body.outputs.size() - state.size());
  // As in ONNX Runtime, the body's condition ends the loop even if the node has none.
  for (std::int64_t trip = 0; trip < trips && integer_in(*state[0].array) != 0; ++trip) {
    state.insert(state.begin(), Held{scalar_array(s64, trip)});
    state = execution.run_block(0, std::move(state));
    collect(state, scans);
  }
  for (const Arrays& entries : scans) state.push_back({stacked(entries, body, state.size(), 0)});
  state.erase(state.begin());
  execution.results = std::move(state);
}

/// An entry of a list of attributes that may be left out.
std::int64_t entry(const Node& node, std::string_view name, std::size_t index) {
  const std::span values = node.integers(name);
  if (values.empty()) return 0;
  if (index >= values.size()) fail("{} has only {} entries", name, values.size());
  return values[index];
}

/// For one item of a batch of this size.
Arrays scan_once(const Execution& execution, const Arrays& operands, std::int64_t batch) {
  const Node& node = execution.node;
  const Block& body = node.blocks[0];
  const std::int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(operands) || body.inputs.size() != operands.size() ||
      std::ssize(body.outputs) < std::ssize(operands) - scanned) {
    fail("a body of {} inputs and {} outputs cannot scan {} of {} inputs", body.inputs.size(),
         body.outputs.size(), scanned, operands.size());
  }
  const std::span inputs = std::span(operands).last(scanned);
  std::vector<Held> state;
  for (const Array& each : std::span(operands).first(operands.size() - scanned))
    state.push_back({each});
  const auto axis_of = [&](std::size_t input) {
    return axis_in(entry(node, "scan_input_axes", input), inputs[input].spec.rank());
  };
  const std::int64_t steps = inputs[0].spec.dims[axis_of(0)];
  // Memory limits the length of any other tensor.
  const auto is_empty = [](const Array& input) { return input.spec.elements() == 0; };
  if (std::ranges::all_of(inputs, is_empty) &&
      std::max<std::int64_t>(steps, 1) > max_results / batch) {
    fail("may take {} steps at most over inputs that have no elements", max_results);
  }
  std::vector<Arrays> scans(body.outputs.size() - state.size());
  for (std::int64_t step = 0; step < steps; ++step) {
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (inputs[input].spec.dims[axis_of(input)] != steps) fail("its inputs differ in length");
      const bool is_reversed =
          entry(node, node.opset < 9 ? "directions" : "scan_input_directions", input) != 0;
      state.push_back(
          {entry_of(inputs[input], axis_of(input), is_reversed ? steps - 1 - step : step)});
    }
    state = execution.run_block(0, std::move(state));
    collect(state, scans);
  }
  Arrays results;
  for (Held& each : state) results.push_back(std::move(*each.array));
  for (std::size_t scan = 0; scan < scans.size(); ++scan) {
    if (entry(node, "scan_output_directions", scan) != 0) std::ranges::reverse(scans[scan]);
    results.push_back(
        stacked(scans[scan], body, results.size(), entry(node, "scan_output_axes", scan)));
  }
  return results;
}

/// In opset 8, every input and output has a leading batch axis.
Arrays scan_batch(const Execution& execution, const Arrays& operands) {
  const auto batch_of = [](const Array& array) {
    return array.spec.dims[axis_in(0, array.spec.rank())];
  };
  if (operands.empty() || batch_of(operands[0]) == 0) refuse("an empty batch");
  std::vector<Arrays> entries(execution.node.blocks[0].outputs.size());
  for (std::int64_t item = 0; item < batch_of(operands[0]); ++item) {
    Arrays own;
    for (const Array& operand : operands) {
      if (batch_of(operand) != batch_of(operands[0])) fail("its inputs differ in their batch");
      own.push_back(entry_of(operand, 0, item));
    }
    own = scan_once(execution, own, batch_of(operands[0]));
    for (std::size_t index = 0; index < own.size(); ++index) entries[index].push_back(own[index]);
  }
  Arrays results;
  for (const Arrays& each : entries) results.push_back(join(each, 0, true));
  return results;
}

void scan_over(Execution& execution) {
  const bool has_batch = execution.node.opset < 9;
  if (execution.operands.empty()) fail("has no inputs");
  if (has_batch && execution.operands[0].array) refuse("sequence_lens");
  Arrays operands;
  for (const Held& operand : std::span(execution.operands).subspan(has_batch ? 1 : 0)) {
    if (!operand.array) fail("an input is left out");
    operands.push_back(*operand.array);
  }
  const Arrays results =
      has_batch ? scan_batch(execution, operands) : scan_once(execution, operands, 1);
  for (const Array& result : results) execution.results.push_back({result});
}

}  // namespace

std::vector<Operator> control_operators() {
  const auto control = [](auto kind, auto operands, auto attributes, void (*execute)(Execution&)) {
    return Operator{kind,        nullptr, operands, attributes, Flow::opaque,
                    max_results, false,   {},       execute};
  };
  return {
      control("If", "condition!", "then_branch else_branch", choose),
      control("Loop", "trips? condition? carried?...", "body", loop),
      control("Scan", "first? others?...",
              "body directions num_scan_inputs scan_input_axes scan_input_directions "
              "scan_output_axes scan_output_directions",
              scan_over),
  };
}

}  // namespace keirin::detail::onnx
