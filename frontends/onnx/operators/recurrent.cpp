// Recurrent layers. ONNX orders their gates otherwise than Keirin does.
#include <cctype>

#include "frontends/onnx/operators/blocks.hpp"

namespace keirin::detail::onnx {
namespace {

/// What has an entry for each direction.
struct Layer {
  Tensor w;
  Tensor recurrence;
  RecurrentInputs inputs;
};

std::vector<Tensor> parts_of(const Tensor& x, int axis, int count) {
  return split_by(x, axis, Sizes(count, x.shape()[axis_in(axis, x.rank())] / count));
}

/// `order` says where ONNX has each gate.
Tensor reordered(const Tensor& x, const Dims& order) {
  const std::vector<Tensor> gates = parts_of(x, 1, order.size());
  std::vector<Tensor> parts;
  for (const std::int64_t gate : order) parts.push_back(gates[gate]);
  return concat(parts, 1);
}

Tensor in_layout(const Call& call, const Tensor& x) {
  return call.flag("layout") ? transpose(x, {1, 0, 2}) : x;
}

Layer layer_of(const Call& call, const Dims& order) {
  Layer layer = {reordered(call["w"], order), reordered(call["r"], order), {}};
  RecurrentInputs& inputs = layer.inputs;
  if (call.has("biases")) {
    const std::vector<Tensor> biases = parts_of(call["biases"], 1, 2);
    inputs.bias = reordered(biases[0], order);
    inputs.recurrence_bias = reordered(biases[1], order);
  }
  if (call.has("peepholes")) inputs.peepholes = reordered(call["peepholes"], {0, 2, 1});
  if (call.has("lengths")) inputs.lengths = convert(call["lengths"], s32);
  if (call.has("hidden")) inputs.initial_hidden = in_layout(call, call["hidden"]);
  if (call.has("cell")) inputs.initial_cell = in_layout(call, call["cell"]);
  return layer;
}

Layer one_direction(Layer layer, int direction) {
  for (Tensor* each : {&layer.w, &layer.recurrence}) *each = parts_of(*each, 0, 2)[direction];
  RecurrentInputs& inputs = layer.inputs;
  for (OptionalTensor* each : {&inputs.bias, &inputs.recurrence_bias, &inputs.peepholes,
                               &inputs.initial_hidden, &inputs.initial_cell}) {
    if (*each) *each = parts_of(**each, 0, 2)[direction];
  }
  return layer;
}

/// None of these reads activation_alpha or activation_beta.
Function function_named(const std::string& name) {
  std::string lower = name;
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (lower == "sigmoid") return Function::logistic;
  if (lower == "tanh") return Function::tanh;
  if (lower == "relu") return Function::relu;
  refuse("the activation " + name);
}

/// With the activations of the first direction or of the second.
Recurrent options_of(const Call& call, Cell cell, std::size_t direction) {
  using enum Direction;
  Recurrent options = {
      .cell = cell,
      .direction = call.choice<Direction>(
          "direction", {{"forward", forward}, {"reverse", reverse}, {"bidirectional", both}}),
      .coupled_gates = call.flag("input_forget")};
  options.clip = call.number("clip", options.clip);
  std::vector functions = {&options.gate_activation, &options.activation,
                           &options.output_activation};
  if (cell != Cell::lstm) functions.pop_back();
  if (cell == Cell::plain) functions.erase(functions.begin());
  if (const Attribute* names = call.node.attribute("activations")) {
    std::size_t next = direction * functions.size();
    for (Function* function : functions) {
      if (next < names->words.size()) *function = function_named(names->words[next++]);
    }
  }
  return options;
}

RecurrentResult both_ways(const Call& call, const Layer& layer, Cell cell) {
  const Tensor x = in_layout(call, call["x"]);
  const auto run = [&](const Layer& own, const Recurrent& options) {
    return recurrent(x, own.w, own.recurrence, options, own.inputs);
  };
  Recurrent first = options_of(call, cell, 0);
  if (first.direction != Direction::both) return run(layer, first);
  Recurrent second = options_of(call, cell, 1);
  if (first.gate_activation == second.gate_activation && first.activation == second.activation &&
      first.output_activation == second.output_activation) {
    return run(layer, first);
  }
  first.direction = Direction::forward;
  second.direction = Direction::reverse;
  const RecurrentResult a = run(one_direction(layer, 0), first);
  const RecurrentResult b = run(one_direction(layer, 1), second);
  return {concat({a.y, b.y}, 2), concat({a.hidden, b.hidden}, 0),
          a.cell ? concat({*a.cell, *b.cell}, 0) : OptionalTensor()};
}

/// As in ONNX Runtime, a sequence of no steps ends in zeros, and not in its initial state.
Tensor last_state(const Call& call, const Tensor& state) {
  if (call["x"].shape()[call.flag("layout") ? 1 : 0] == 0)
    return in_layout(call, call.filled(state.type(), 0, state.shape()));
  if (!call.has("lengths")) return in_layout(call, state);
  const Tensor has_steps = pointwise(Function::gt, along(call["lengths"], 1, 3), 0);
  return in_layout(call, select(has_steps, state, call.scalar(state.type(), 0)));
}

/// The hidden state at every step, and each state after the last.
Results run_layer(const Call& call, Cell cell, const Dims& order) {
  const auto [y, hidden, last_cell] = both_ways(call, layer_of(call, order), cell);
  const Shape r = call["r"].shape();
  const Tensor directions = reshape(y, replaced(y.shape(), 2, {r[0], r[2]}));
  Results results = {
      transpose(directions, call.flag("layout") ? Dims{1, 0, 2, 3} : Dims{0, 2, 1, 3}),
      last_state(call, hidden)};
  if (last_cell) results.tensors.push_back(last_state(call, *last_cell));
  return results;
}

Results rnn(const Call& call) { return run_layer(call, Cell::plain, {0}); }
Results lstm(const Call& call) { return run_layer(call, Cell::lstm, {0, 2, 3, 1}); }

Results gru(const Call& call) {
  return run_layer(call, call.flag("linear_before_reset") ? Cell::gru_reset_product : Cell::gru,
                   {1, 0, 2});
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  return {
      {"GRU", gru, "x w r biases? lengths? hidden?",
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "linear_before_reset",
       Flow::opaque, 2},
      {"LSTM", lstm, "x w r biases? lengths? hidden? cell? peepholes?",
       "activation_alpha activation_beta activations clip direction hidden_size input_forget "
       "layout",
       Flow::opaque, 3},
      {"RNN", rnn, "x w r biases? lengths? hidden?",
       "activation_alpha activation_beta activations clip direction hidden_size layout",
       Flow::opaque, 2},
  };
}

}  // namespace keirin::detail::onnx
