// Gradients against central differences, in f64.
#include "tests/graph/true_gradients.hpp"
#include "tests/support/functions.hpp"
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

/// Takes -2..2 into the function's domain, and clear of its poles.
Tensor within_domain(Function function, const Tensor& x) {
  if (function == Function::acosh) return linear(x, 1, 3.5);
  const bool is_bounded = function == Function::tan || function == Function::asin ||
                          function == Function::acos || function == Function::atanh ||
                          function == Function::log1p;
  return is_bounded ? linear(x, 0.4) : x;
}

TEST(Gradients, OfEveryFunction) {
  for (const Function function : functions_of(f32)) {
    if (function == Function::select) continue;
    SCOPED_TRACE(name_of(function));
    const bool needs_positive = function == Function::sqrt || function == Function::log ||
                                function == Function::pow || function == Function::power ||
                                function == Function::div || function >= Function::floor_div;
    for (const double alpha : {0.3, -0.7}) {
      // The sum also gives a comparison's arguments a gradient.
      const auto model = [&](const Tensors& t) {
        Tensors arguments(t.begin(), t.begin() + arity_of(function));
        arguments[0] = within_domain(function, t[0]);
        return pointwise({function, alpha, 0.6}, arguments) + t[0] + t[1];
      };
      expect_true_gradients({{3, 1, 4}, {2, 4}}, model, needs_positive ? 0.5 : -2);
    }
  }
}

TEST(Gradients, OfSelectGoToTheChosenSide) {
  expect_true_gradients({{2, 5}, {5}},
                        [](const Tensors& t) { return select(relu(t[0]), t[0] * t[0], t[1]); });
}

TEST(Gradients, OfConvolutionAndOfItsGradients) {
  const ConvOptions options{
      .stride = {2, 1}, .dilation = {1, 2}, .padding = {1, 0}, .padding_end = {0, 1}, .groups = 2};
  const Dims x = {2, 4, 5, 4};
  const Dims w = {6, 2, 3, 2};
  const Dims y = {2, 6, 2, 3};
  expect_true_gradients({x, w, {6}}, [&](const Tensors& t) {
    ConvOptions with_bias = options;
    with_bias.bias = t[2];
    return conv(t[0], t[1], with_bias);
  });
  expect_true_gradients(
      {y, w}, [&](const Tensors& t) { return conv_transposed(t[0], t[1], options, {5, 4}); });
  expect_true_gradients(
      {x, y}, [&](const Tensors& t) { return conv_weight_gradient(t[0], t[1], w, options); });
}

TEST(Gradients, OfMatmulSumOverBroadcastBatches) {
  const auto model = [](const Tensors& t) { return matmul(t[0], t[1]); };
  expect_true_gradients({{2, 1, 3, 4}, {3, 4, 2}}, model);
  expect_true_gradients({{2, 3, 4}, {4, 5}}, model);
}

TEST(Gradients, OfPoolingAndResampling) {
  using enum PoolMode;
  for (const PoolMode mode : {max, average, average_padded, average_window}) {
    const PoolOptions options{
        .mode = mode, .window = {3, 2}, .stride = {2, 2}, .padding = {1, 0}, .ceil_mode = true};
    expect_true_gradients({{1, 2, 6, 5}}, [&](const Tensors& t) { return pool(t[0], options); });
    if (mode == max) continue;
    expect_true_gradients({{1, 2, 4, 3}},
                          [&](const Tensors& t) { return pool_gradient(t[0], {6, 5}, options); });
  }
  for (const ResampleMode mode : {ResampleMode::nearest, ResampleMode::linear}) {
    expect_true_gradients({{1, 2, 3, 5}},
                          [&](const Tensors& t) { return resample(t[0], {7, 2}, mode); });
    expect_true_gradients({{1, 2, 3, 5}},
                          [&](const Tensors& t) { return resample_gradient(t[0], {7, 2}, mode); });
  }
}

TEST(Gradients, OfSoftmaxAndReductions) {
  for (const SoftmaxForm form : {SoftmaxForm::plain, SoftmaxForm::log}) {
    expect_true_gradients({{2, 4, 3}}, [&](const Tensors& t) { return softmax(t[0], {1, form}); });
  }
  using enum ReduceMode;
  for (const ReduceMode mode : {sum, product, min, max, mean, power_sum}) {
    expect_true_gradients({{2, 3, 2}},
                          [&](const Tensors& t) { return reduce(t[0], {mode, {0, 2}, 2.5}); });
  }
}

TEST(Gradients, OfAProductAreRightAtZeros) {
  Trial trial;
  const Tensor x = trial.input("x", f32, {2, 3}, listed({2, 0, 3, 0, 5, 0}));
  const Tensor dx =
      trial.output("dx", trial.graph.gradients({{reduce(x, {ReduceMode::product, {1}})}}, {x})[0]);
  EXPECT_THAT(trial.run_reference()[dx], ElementsAre(0, 6, 0, 0, 0, 0));
}

TEST(Gradients, OfEveryNormWithItsScaleAndShift) {
  using enum NormKind::Family;
  for (const NormKind kind : {NormKind{layer}, {rms}, {batch}, {group, 2}}) {
    expect_true_gradients({{2, 4, 4}, {4}, {4}},
                          [&](const Tensors& t) { return norm(t[0], kind, {t[1], t[2]}).y; });
  }
  expect_true_gradients({{2, 3, 4}, {3, 4}},
                        [](const Tensors& t) { return norm(t[0], {layer, 2}, {.shift = t[1]}).y; });
  expect_true_gradients({{2, 5}}, [](const Tensors& t) { return layer_norm(t[0]); });
}

TEST(Gradients, OfAttentionWithSharedHeads) {
  for (const Causal causal : {Causal::none, Causal::top_left, Causal::bottom_right}) {
    expect_true_gradients({{1, 4, 3, 2}, {1, 2, 4, 2}, {1, 2, 4, 3}}, [&](const Tensors& t) {
      return attention(t[0], t[1], t[2], {.causal = causal}).y;
    });
  }
}

TEST(Gradients, OfViewsAndConcat) {
  expect_true_gradients({{2, 3, 9}, {3}}, [](const Tensors& t) {
    const Tensor moved = transpose(slice(t[0], 2, 1, 8, 3), {2, 0, 1});
    return concat(
        {reshape(moved, {6, 3}), broadcast(t[1], {2, 3}), slice(reshape(t[0], {18, 3}), 0, 4, 6)},
        0);
  });
}

TEST(Gradients, OfDequantizeSumOverEachGroup) {
  expect_true_gradients({{2, 6}, {2, 3}, {2}}, [](const Tensors& t) {
    return convert(dequantize(t[0], {t[1], t[2]}), f64);
  });
}

TEST(Gradients, OfSeveralSeedsAddUpAndOnlyWhatIsAskedForIsComputed) {
  Trial trial;
  const Tensor x = trial.input("x", f32, {1, 1, 2}, listed({3, 4}));
  const Tensor w = trial.input("w", f32, {1, 1, 1}, listed({5}));
  const Tensor dw = trial.output("dw", trial.graph.gradients({{conv(x, w)}, {w * w}}, {w})[0]);
  const Outcome outcome = trial.run_reference();
  EXPECT_THAT(outcome[dw], ElementsAre(3 + 4 + 2 * 5));
  for (const PlanStep& step : outcome.plan.steps())
    EXPECT_NE(step.problem.kind(), OpKind::conv_data_gradient);
}

TEST(Gradients, AreRefusedWhereThereAreNone) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {1, 1, 4, 4});
  const Tensor other = graph.input("other", f32, {1, 1, 4, 4});
  const Tensor count = graph.input("count", s32, {});
  const auto of = [&](const Tensor& seed) { graph.gradients({{seed}}, {x}); };
  EXPECT_REFUSED(R"(gradients: no gradient flows from the seeds to "x" [1, 1, 4, 4])",
                 of(relu(other)));
  EXPECT_REFUSED("integers have no gradient", graph.gradients({{x * count}}, {count}));
  EXPECT_REFUSED("a conversion to integers has no gradient", of(relu(convert(x, s8))));
  EXPECT_REFUSED("softmax_gradient has no gradient for its dy", of(softmax_gradient(other, x)));
  EXPECT_REFUSED("attention has no gradient for its mask",
                 of(attention(other, other, other, {.mask = x}).y));
  EXPECT_REFUSED("saved for a backward pass", of(norm(x, {}).variance));
  EXPECT_REFUSED("must be [1, 1, 4, 4]", graph.gradients({{x, count}}, {x}));
}

}  // namespace
}  // namespace keirin::test
