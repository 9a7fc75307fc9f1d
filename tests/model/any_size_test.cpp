// A graph that was traced at one size must give at every other what a graph of that size gives on
// the reference engine, and it must not need tracing again where nothing tells the sizes apart.
#include "tests/model/models.hpp"
#include "tests/support/dice.hpp"

namespace keirin::test {
namespace {

using Function3 = std::function<Tensor(Graph&, const Tensor&)>;

Tensor weights(Graph& graph, const Dims& dims, Type type = f32) {
  return graph.constant("w", type, dims, whole_numbers(dims, type).data());
}

void expect_as_fixed(CountedStage& stage, const Function3& function, const Dims& dims,
                     double tolerance) {
  const Array x = whole_numbers(dims);
  Graph graph;
  const Tensor input = graph.input("x", f32, dims);
  const Tensor output = graph.output("y", function(graph, input), row_major);
  const Array expected = Array::allocate(output.type(), output.dims());
  shared_runtime()
      .plan(graph, {{.keep = {"reference"}}})
      .run({{input, x.data()}, {output, expected.data()}});
  const Array found = stage(x);
  ASSERT_EQ(found.spec.dims, expected.spec.dims) << to_string(dims);
  ASSERT_THAT(values_of(found),
              testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), values_of(expected)))
      << to_string(dims) << '\n'
      << *stage.plan;
}

CountedStage stage_of(const Function3& function, const Dims& open_axes) {
  return CountedStage([=](Trace& trace, const Tensor& x) { return function(trace.graph(), x); },
                      open_axes);
}

Tensor heads(const Tensor& x) {
  return transpose(reshape(x, {x.shape()[0], x.shape()[1], 4, 4}), {0, 2, 1, 3});
}

Tensor image(const Tensor& x) {
  return transpose(reshape(x, {1, x.shape()[0], x.shape()[1], 16}), {0, 3, 1, 2});
}

Tensor scalar(Graph& graph, std::int64_t value) { return graph.constant("", s64, {}, &value); }

/// Functions of x [a, b, 16].
const std::map<std::string, Function3> layers = {
    {"transformer",
     [](Graph& graph, const Tensor& x) {
       const Tensor query = heads(matmul(x, weights(graph, {16, 16})) + weights(graph, {16}));
       const Tensor scores = linear(matmul(query, transpose(heads(x), {0, 1, 3, 2})), 0.01);
       const Tensor y = transpose(matmul(softmax(scores), heads(x)), {0, 2, 1, 3});
       return layer_norm(reshape(y, x.shape()) + x);
     }},
    {"masked_attention",
     [](Graph& graph, const Tensor& x) {
       const Tensor mask = triangular_mask(scalar(graph, 0), x.shape()[1], x.shape()[1]);
       return attention(heads(x), heads(x), heads(x), {.mask = mask}).y;
     }},
    {"convolutions",
     [](Graph& graph, const Tensor& x) {
       const Tensor w = weights(graph, {16, 16, 3, 3});
       const Tensor y = conv(image(x), w, {.stride = {2, 2}, .padding = {1, 1}});
       return conv_transposed(pointwise({Function::clip, -9, 9}, {y}), w, {.stride = {2, 2}});
     }},
    {"concat_of_branches",
     [](Graph& graph, const Tensor& x) {
       const Tensor y = conv(image(x), weights(graph, {16, 16, 1, 1}));
       const Tensor joined =
           concat({y, pool(y, {.window = {3, 3}, .stride = {1, 1}, .padding = {1, 1}})}, 1);
       return conv(joined, weights(graph, {8, 32, 1, 1}));
     }},
    {"resampling",
     [](Graph& /*graph*/, const Tensor& x) {
       const Shape size = {x.shape()[0] + 3, x.shape()[1] * 2};
       return interpolate(image(x), size, {.coordinates = Coordinates::pytorch_half_pixel});
     }},
    {"upsampling",
     [](Graph& /*graph*/, const Tensor& x) {
       return interpolate(image(x), {x.shape()[0] * 2, x.shape()[1] * 3},
                          {ResampleMode::cubic, Coordinates::asymmetric});
     }},
    {"selection",
     [](Graph& /*graph*/, const Tensor& x) {
       const Sorted best = top_k(x, x.shape()[1] - 2, 1);
       return gather_elements(scan(x, {.axis = 1}), best.indices, 1);
     }},
    {"nonzero", [](Graph& /*graph*/, const Tensor& x) { return nonzero(relu(x)).rows; }},
    {"positions",
     [](Graph& graph, const Tensor& x) {
       const Size length = x.shape()[1];
       const Tensor table = weights(graph, {64, 16});
       return x + gather(table, arange(scalar(graph, 1), scalar(graph, 1), length)) *
                      slice(table, 0, 64 - length, 64);
     }},
    {"padding",
     [](Graph& /*graph*/, const Tensor& x) {
       const Tensor wide = pad(x, {{0, x.shape()[0], 0}, {1, 2, 0}, PadMode::constant, 5});
       return pad(wide, {{0, 2, -3}, {}, PadMode::reflect});
     }},
    {"recurrent",
     [](Graph& graph, const Tensor& x) {
       return recurrent(linear(x, 0.1), weights(graph, {1, 16, 16}), weights(graph, {1, 16, 4})).y;
     }},
    {"quantised",
     [](Graph& graph, const Tensor& x) {
       const Tensor scale = pointwise(Function::max, weights(graph, {}), 0.5);
       return matmul(dequantize(quantize(x, s8, {scale}), {scale}),
                     dequantize(weights(graph, {16, 24}, s8), {scale}));
     }},
    {"gradient",
     [](Graph& graph, const Tensor& x) {
       const Tensor y = conv(image(x), weights(graph, {4, 16, 3, 3}), {.padding = {1, 1}});
       const Tensor pooled = pool(y, {.mode = PoolMode::average, .window = {2, 2}});
       return graph.gradients({{reduce(slice(pooled, 1, 1, 3), {ReduceMode::mean, {2, 3}})}},
                              {x})[0];
     }},
};

TEST(AnySize, OneTraceServesALayerAtAllOrdinarySizes) {
  for (const auto& [name, layer] : layers) {
    SCOPED_TRACE(name);
    CountedStage stage = stage_of(layer, {0, 1});
    // The later ones equal other dimensions and each other, which must not matter.
    for (const Dims& dims :
         {Dims{7, 11, 16}, {6, 19, 16}, {16, 16, 16}, {8, 32, 16}, {12, 6, 16}}) {
      expect_as_fixed(stage, layer, dims, 1e-3);
    }
    EXPECT_EQ(stage.traces, 1);
  }
}

TEST(AnySize, ALayerThatWasTracedAtACoincidenceStaysRight) {
  for (const auto& [name, layer] : layers) {
    SCOPED_TRACE(name);
    CountedStage stage = stage_of(layer, {0, 1});
    for (const Dims& dims : {Dims{4, 4, 16}, {2, 16, 16}, {5, 5, 16}, {16, 3, 16}, {3, 9, 16}}) {
      expect_as_fixed(stage, layer, dims, 1e-3);
    }
  }
}

/// One step on a tensor of rank 3, which is valid at any size, and whose choices depend on none.
Tensor random_step(Dice& dice, Graph& graph, const Tensor& x) {
  const Shape shape = x.shape();
  const int axis = dice.between(0, 2);
  const Size length = shape[axis];
  switch (dice.between(0, 11)) {
    case 0:
    case 1:
      return transpose(x, dice.pick<Dims>({{1, 0, 2}, {0, 2, 1}, {2, 0, 1}}));
    case 2:
      return reshape(x, dice.pick<Shape>({{shape[0] * shape[1], 1, shape[2]},
                                          {1, shape[0], shape[1] * shape[2]},
                                          {shape[1], shape[0], shape[2]},
                                          {shape[0], shape[2], shape[1]}}));
    case 3:
      return slice(x, axis, length / dice.between(2, 4), length, dice.between(1, 2));
    case 4:
    case 5:
      return concat({relu(x), dice.one_in(2) ? x : linear(slice(x, axis, 0, length / 2), -1)},
                    axis);
    case 6:
      return x - reduce(x, {ReduceMode::sum, {axis}});
    case 7:
      return pointwise({Function::clip, -9, 9}, {matmul(x, transpose(x, {0, 2, 1}))});
    case 8: {
      Shape margins = {0, 0, 0};
      margins[axis] = shape[dice.between(0, 2)] % 3;
      return pad(x, {margins, {0, 0, 0}, PadMode::constant, 1});
    }
    case 9: {
      const Tensor sums = reduce(x, {ReduceMode::sum, {axis}});
      return broadcast(pointwise({Function::clip, -9, 9}, {sums}), shape);
    }
    case 10:
      return x + convert(arange(scalar(graph, -2), scalar(graph, 1), shape[2]), f32);
    default:
      return pointwise({Function::clip, -9, 9},
                       {matmul(x, broadcast(weights(graph, {1, 16}), {shape[2], 16}))});
  }
}

TEST(AnySize, RandomGraphsAgreeWithTheirFixedForms) {
  for (const std::uint64_t seed : seeds(150)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Function3 function = [seed](Graph& graph, Tensor x) {
      Dice dice(seed);
      for (int steps = dice.between(2, 6); steps > 0; --steps) x = random_step(dice, graph, x);
      return x;
    };
    CountedStage stage = stage_of(function, {0, 1, 2});
    Dice dice(~seed);
    for (int call = 0; call < 8; ++call) {
      const auto size = [&] { return dice.one_in(6) ? dice.between(0, 1) : dice.between(2, 6); };
      expect_as_fixed(stage, function, {size(), size(), size() * dice.pick({1, 1, 4})}, 0);
      if (testing::Test::HasFailure()) return;
    }
  }
}

}  // namespace
}  // namespace keirin::test
