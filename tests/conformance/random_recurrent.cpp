// Random recurrent layers and their gradients.
#include "tests/conformance/random_graph.hpp"

namespace keirin::test {
namespace {

Recurrent draw_options(Dice& dice) {
  using enum Function;
  Recurrent options{dice.up_to(Cell::lstm), dice.up_to(Direction::both)};
  if (dice.one_in(3)) {
    options.gate_activation = dice.pick({logistic, tanh, relu});
    options.activation = dice.pick({logistic, tanh, relu});
    options.output_activation = dice.pick({logistic, tanh, relu});
  }
  if (dice.one_in(4)) options.clip = dice.pick({0.3, 2.0});
  // Gates without a bound would square the state in each step, until it overflows.
  if (options.gate_activation == relu) options.clip = 0.75;
  options.coupled_gates = options.cell == Cell::lstm && dice.one_in(4);
  return options;
}

Tensor draw_recurrent(Drawing& drawing, OpKind kind) {
  Dice& dice = drawing.dice;
  Tensors& tensors = drawing.tensors;
  const Recurrent options = draw_options(dice);
  const bool is_lstm = options.cell == Cell::lstm;
  const std::int64_t directions = options.direction == Direction::both ? 2 : 1;
  const std::int64_t steps = drawing.narrow() * dice.between(1, 2);
  const std::int64_t batch = dice.one_in(8) ? dice.between(7, 9) : drawing.narrow();
  const std::int64_t units = drawing.wide();
  const std::int64_t sums = (is_lstm ? 4 : options.cell == Cell::plain ? 1 : 3) * units;
  const Dims state = {directions, batch, units};

  const Tensor x = tensors.floats({steps, batch, drawing.wide()});
  const Tensor w = tensors.floats({directions, sums, x.dims()[2]});
  const Tensor recurrence = tensors.floats({directions, sums, units});
  const RecurrentInputs inputs{
      .bias = tensors.maybe({directions, sums}),
      .recurrence_bias = tensors.maybe({directions, sums}),
      .peepholes = is_lstm ? tensors.maybe({directions, 3 * units}) : std::nullopt,
      .lengths = dice.one_in(2) ? OptionalTensor(tensors.input(s32, {batch})) : std::nullopt,
      .initial_hidden = tensors.maybe(state),
      .initial_cell = is_lstm ? tensors.maybe(state) : std::nullopt};
  const RecurrentResult result = recurrent(x, w, recurrence, options, inputs);
  if (kind == OpKind::recurrent) {
    tensors.maybe_output(result.hidden);
    tensors.maybe_output(result.cell);
    return result.y;
  }

  std::vector<Graph::Seed> flows = {{result.y, tensors.floats(result.y.dims())}};
  for (const OptionalTensor& last : {OptionalTensor(result.hidden), result.cell}) {
    if (last && dice.one_in(2)) flows.push_back({*last, tensors.floats(state)});
  }
  std::vector<Tensor> wanted = {x, w, recurrence};
  for (const OptionalTensor& input : {inputs.bias, inputs.recurrence_bias, inputs.peepholes,
                                      inputs.initial_hidden, inputs.initial_cell}) {
    if (input) wanted.push_back(*input);
  }
  const std::vector<Tensor> gradients = tensors.graph.gradients(flows, wanted);
  for (const Tensor& gradient : std::span(gradients).subspan(1)) tensors.maybe_output(gradient);
  return gradients[0];
}

const Draws draws({OpKind::recurrent, OpKind::recurrent_gradient}, draw_recurrent);

}  // namespace
}  // namespace keirin::test
