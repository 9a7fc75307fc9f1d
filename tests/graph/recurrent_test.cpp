#include "tests/graph/true_gradients.hpp"

namespace keirin::test {
namespace {

TEST(RecurrentShapes, FollowTheDirectionsAndTheWidestType) {
  Graph graph;
  const RecurrentResult result =
      recurrent(graph.input("x", bf16, {5, 3, 7}), graph.input("w", bf16, {2, 12, 7}),
                graph.input("r", f32, {2, 12, 4}), {Cell::gru, Direction::both});
  EXPECT_EQ(result.y.dims(), (Dims{5, 3, 8}));
  EXPECT_EQ(result.hidden.dims(), (Dims{2, 3, 4}));
  EXPECT_EQ(result.y.type(), f32);
  EXPECT_FALSE(result.cell);
}

TEST(RecurrentShapes, RefuseWhatDoesNotFitTheCell) {
  Graph graph;
  const auto floats = [&](const Dims& dims) { return graph.input("", f32, dims); };
  const Tensor x = floats({5, 3, 7});
  const Tensor w = floats({1, 12, 7});
  const Tensor r = floats({1, 12, 4});
  const Recurrent gru{Cell::gru};
  EXPECT_REFUSED("must be [steps, batch, inputs]", recurrent(floats({5, 7}), w, r, gru));
  EXPECT_REFUSED("must be [1, 3 * units, units]", recurrent(x, w, floats({12, 4}), gru));
  EXPECT_REFUSED("[1, 16, 4]", recurrent(x, w, r));
  EXPECT_REFUSED("[2, 12, 4]", recurrent(x, w, r, {Cell::gru, Direction::both}));
  EXPECT_REFUSED("[1, 12, 7]", recurrent(x, floats({1, 12, 6}), r, gru));
  EXPECT_REFUSED("[1, 12]", recurrent(x, w, r, gru, {.bias = floats({12})}));
  EXPECT_REFUSED("[1, 3, 4]", recurrent(x, w, r, gru, {.initial_hidden = floats({3, 4})}));
  EXPECT_REFUSED("takes no peepholes", recurrent(x, w, r, gru, {.peepholes = floats({1, 12})}));
  EXPECT_REFUSED("lengths must be s32", recurrent(x, w, r, gru, {.lengths = floats({3})}));
  EXPECT_REFUSED("only an LSTM", recurrent(x, w, r, {.cell = Cell::gru, .coupled_gates = true}));
  EXPECT_REFUSED("clip must be above 0", recurrent(x, w, r, {.clip = nan}));
  EXPECT_REFUSED("tanh or relu, got exp", recurrent(x, w, r, {.activation = Function::exp}));
}

/// Of y and the last states together, or of the last hidden state alone.
void expect_true_gradients_of(const Recurrent& options, bool has_lengths, bool only_last = false) {
  const bool is_lstm = options.cell == Cell::lstm;
  const std::int64_t directions = options.direction == Direction::both ? 2 : 1;
  const std::int64_t sums = 2 * (is_lstm ? 4 : options.cell == Cell::plain ? 1 : 3);
  const Dims state = {directions, 3, 2};
  std::vector<Dims> shapes = {{4, 3, 2},          {directions, sums, 2}, {directions, sums, 2},
                              {directions, sums}, {directions, sums},    state};
  if (is_lstm) shapes.insert(shapes.end(), {state, {directions, 6}});
  expect_true_gradients(shapes, [&](const Tensors& in) {
    RecurrentInputs inputs{.bias = in[3], .recurrence_bias = in[4], .initial_hidden = in[5]};
    if (is_lstm) {
      inputs.initial_cell = in[6];
      inputs.peepholes = in[7];
    }
    if (has_lengths) {
      // From 0 to 3 steps, which a small change of the state does not move.
      const Tensor numbers = reshape(slice(slice(in[5], 0, 0, 1), 2, 0, 1), {3});
      const auto above = [&](double bound) {
        return convert(pointwise(Function::gt, numbers, bound), s32);
      };
      inputs.lengths = above(-1.5) + above(-1) + above(0);
    }
    const RecurrentResult result = recurrent(in[0], in[1], in[2], options, inputs);
    if (only_last) return result.hidden;
    Tensors all = {reshape(result.y, {4 * directions, 3, 2}), result.hidden};
    if (is_lstm) all.push_back(*result.cell);
    return concat(all, 0);
  });
}

TEST(RecurrentGradients, AreTrueForEveryCell) {
  for (const Cell cell : {Cell::plain, Cell::gru, Cell::gru_reset_product, Cell::lstm}) {
    SCOPED_TRACE(static_cast<int>(cell));
    expect_true_gradients_of({cell, Direction::both}, false);
    expect_true_gradients_of({cell, Direction::both}, true);
    expect_true_gradients_of({.cell = cell, .activation = Function::relu, .clip = 1.5}, false);
  }
}

TEST(RecurrentGradients, AreTrueForCoupledGatesAndFromTheLastStateAlone) {
  expect_true_gradients_of({.direction = Direction::reverse, .coupled_gates = true}, false);
  expect_true_gradients_of({.gate_activation = Function::tanh}, true, true);
}

}  // namespace
}  // namespace keirin::test
