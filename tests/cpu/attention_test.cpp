#include <cmath>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

const Layout features_first = ordered({0, 1, 3, 2});

void expect_near(const Trial& trial, const Tensor& output, const Numbers& expected) {
  EXPECT_GT(expect_values(trial, output, expected, 1e-5), 1) << "only the reference ran";
}

/// With queries of zeros every visible key weighs the same, so the result is the values' mean.
AttentionResult mean_of_values(Trial& trial, std::int64_t queries,
                               const std::vector<double>& values, const AttentionOptions& options) {
  const std::int64_t keys = std::ssize(values) / 2;
  return attention(trial.input("query", f32, {1, 1, queries, 2}, all_equal(0)),
                   trial.input("key", f32, {1, 1, keys, 2}, listed(values)),
                   trial.input("value", f32, {1, 1, keys, 2}, listed(values)), options);
}

using CpuAttention = WithTrial;

TEST_F(CpuAttention, WeighsValuesByTheSoftmaxOfTheScaledScores) {
  const Tensor query = trial.input("query", f32, {1, 1, 1, 2}, listed({2 * std::log(3), 0}));
  const Tensor key = trial.input("key", f32, {1, 1, 2, 2}, listed({0, 5, 1, 5}));
  const Tensor value = trial.input("value", f32, {1, 1, 2, 2}, listed({4, 8, 8, 0}));
  const AttentionResult result = attention(query, key, value, {.scale = 0.5});
  const Tensor y = trial.output("y", result.y);
  const Tensor log_sum_exp = trial.output("log_sum_exp", result.log_sum_exp);
  expect_near(trial, y, {7, 2});
  expect_near(trial, log_sum_exp, {std::log(4)});
}

TEST_F(CpuAttention, AlignsTheCausalMaskWithEitherCorner) {
  const std::vector<double> values = {0, 6, 2, 4, 4, 2};
  Trial top;
  expect_near(top, top.output("y", mean_of_values(top, 2, values, {.causal = Causal::top_left}).y),
              {0, 6, 1, 5});
  Trial bottom;
  const Tensor y = mean_of_values(bottom, 4, values, {.causal = Causal::bottom_right}).y;
  expect_near(bottom, bottom.output("y", y), {0, 0, 0, 6, 1, 5, 2, 4});
}

TEST_F(CpuAttention, IgnoresWhatLiesBeyondTheKeyLength) {
  const Tensor length = trial.input("length", s32, {1}, all_equal(2));
  const Tensor y = mean_of_values(trial, 1, {0, 6, 2, 4, nan, inf}, {.key_length = length}).y;
  expect_near(trial, trial.output("y", y), {1, 5});
}

TEST_F(CpuAttention, GivesZerosForAFullyMaskedRow) {
  const Tensor mask = trial.input("mask", f32, {2, 2}, listed({-inf, -inf, -inf, 0}));
  expect_near(trial, trial.output("y", mean_of_values(trial, 2, {1, 2, 3, 4}, {.mask = mask}).y),
              {0, 0, 3, 4});
}

TEST_F(CpuAttention, PropagatesANanScore) {
  const Tensor mask = trial.input("mask", f32, {2}, listed({nan, -inf}));
  const Tensor y = trial.output("y", mean_of_values(trial, 1, {1, 2, 3, 4}, {.mask = mask}).y);
  expect_values(trial, y, Numbers(y.dims().product(), nan));
}

TEST_F(CpuAttention, StreamsALongCacheOfEitherLayoutInParts) {
  for (const auto& [type, layout] : {std::pair{f32, row_major}, {bf16, features_first}}) {
    Trial trial;
    const Tensor query = trial.input("query", type, {2, 3, 1, 20}, uniform(-3, 3, 1));
    const Tensor key = trial.input("key", type, {2, 1, 1100, 20}, uniform(-3, 3, 2), layout);
    const Tensor value = trial.input("value", type, {2, 1, 1100, 11}, uniform(-1, 1, 3), layout);
    const Tensor length = trial.input("length", s32, {2}, listed({1091, 5}));
    trial.output("y", attention(query, key, value, {.key_length = length}).y);
    EXPECT_THAT(trial.plan().steps()[0].tag, HasSubstr("streamed"));
    EXPECT_EQ(trial.faults_of_every_candidate(3), "");
  }
}

TEST_F(CpuAttention, GivesTheSameBitsOverManyBlocksOnAnyNumberOfThreads) {
  const Tensor query = trial.input("query", f32, {1, 2, 70, 9}, uniform(-2, 2, 1));
  const Tensor key = trial.input("key", f32, {1, 1, 560, 9}, uniform(-2, 2, 2));
  const Tensor value = trial.input("value", f32, {1, 1, 560, 5}, uniform(-1, 1, 3));
  const Tensor dy = trial.input("dy", f32, {1, 2, 70, 5}, uniform(-1, 1, 4));
  const AttentionOptions options = {.causal = Causal::bottom_right};
  const AttentionResult result = attention(query, key, value, options);
  const AttentionGradients gradients = attention_gradient(query, key, value, result, dy, options);
  trial.output("y", result.y);
  trial.output("dquery", gradients.dquery);
  trial.output("dkey", gradients.dkey);
  trial.output("dvalue", gradients.dvalue);
  const Outcome alone = trial.run(trial.plan(1));
  EXPECT_FALSE(alone.plan.uses_reference());
  EXPECT_EQ(faults_of(alone, trial.expectations(alone.plan)), "");
  for (const int threads : {3, 7, 64}) {
    EXPECT_EQ(trial.run(trial.plan(threads)).outputs, alone.outputs) << threads;
  }
}

TEST_F(CpuAttention, NeverHoldsTheScoreMatrix) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {1, 1, 100000, 64});
  const AttentionResult result = attention(x, x, x);
  graph.output("y", result.y);
  graph.output("log_sum_exp", result.log_sum_exp);
  graph.output("dx", attention_gradient(x, x, x, result, x).dquery);
  EXPECT_LT(shared_runtime().plan(graph).workspace_bytes(), 4 << 20);
}

}  // namespace
}  // namespace keirin::test
