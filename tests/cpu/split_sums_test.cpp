// Long sums with few results: many threads share them, and their merge, and get the same bits.
#include <gmock/gmock.h>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

/// Runs the tasks from the last to the first, and notes how many each loop has.
struct RecordingPool : ThreadPool {
  int threads() const override { return 64; }
  void run(std::int64_t tasks, int workers, LoopBody body) override {
    loops.push_back(tasks);
    for (std::int64_t task = tasks - 1; task >= 0; --task) {
      body(task, static_cast<int>(task % workers));
    }
  }

  std::vector<std::int64_t> loops;
};

Plan plan_on(const Runtime& runtime, const Trial& trial, const std::string& engine) {
  return runtime.plan(trial.graph, {.filter = {.keep = {engine}}});
}

/// Expects one loop of at least so many tasks for the parts, and then one for their merge.
void expect_shared(const Trial& trial, const std::string& engine, std::int64_t fewest_tasks) {
  const auto pool = std::make_shared<RecordingPool>();
  const Plan plan = plan_on(Runtime({.pool = pool}), trial, engine);
  pool->loops.clear();
  const Outcome shared = trial.run(plan);
  EXPECT_THAT(pool->loops, testing::ElementsAre(testing::Ge(fewest_tasks), testing::Gt(1)));
  EXPECT_EQ(faults_of(shared, trial.expectations(plan)), "");
  for (const int threads : {1, 3}) {
    const Outcome outcome = trial.run(plan_on(shared_runtime(threads), trial, engine));
    EXPECT_TRUE(outcome.outputs == shared.outputs) << threads << " threads";
  }
}

Tensor random_input(Trial& trial, const std::string& name, const Dims& dims,
                    const Layout& layout = row_major) {
  return trial.input(name, f32, dims, uniform(-1, 1, name[0]), layout);
}

/// A batch of products, with an epilogue that works in place.
Trial products(std::int64_t batches, std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  Trial trial;
  const Tensor x = random_input(trial, "x", {batches, rows, depth});
  const Tensor w = random_input(trial, "w", {batches, depth, columns});
  const Tensor bias = random_input(trial, "bias", {columns});
  const Tensor old = random_input(trial, "old", {batches, rows, columns});
  trial.output("y", relu(matmul(x, w) + bias + old), row_major, {.alias = old});
  return trial;
}

TEST(SplitSums, AProductOfOneTileHasAPartForEachOfManyThreads) {
  const auto pool = std::make_shared<RecordingPool>();
  const Trial trial = products(1, 1, 64 * 4096, 4);
  const Plan plan = plan_on(Runtime({.pool = pool}), trial, "cpu.matmul.tiled");
  EXPECT_EQ(faults_of(trial.run(plan), trial.expectations(plan)), "");
  EXPECT_THAT(pool->loops, testing::ElementsAre(64));
}

TEST(SplitSums, ThreadsShareTheMergeOfTiledProducts) {
  expect_shared(products(3, 31, 3 * 4096, 77), "cpu.matmul.tiled", 32);
}

TEST(SplitSums, ThreadsShareTheMergeOfQuantisedWeights) {
  constexpr std::int64_t depth = 8 * 4096;
  Trial trial;
  const Tensor x = random_input(trial, "x", {13, depth});
  const Tensor w = trial.constant("w", s4, {depth, 170}, uniform(-8, 7, 2));
  const Tensor scale = trial.constant("scale", f32, {depth / 128, 170}, uniform(0.01, 0.1, 3));
  trial.output("y", matmul(x, dequantize(w, {scale})));
  expect_shared(trial, "cpu.matmul.weight_only", 16);
}

TEST(SplitSums, ThreadsShareTheMergeOfAttentionOverManyKeys) {
  Trial trial;
  const Tensor query = random_input(trial, "query", {1, 6, 3, 40});
  const Tensor key = random_input(trial, "key", {1, 2, 9000, 40});
  const Tensor value = random_input(trial, "value", {1, 2, 9000, 40});
  trial.output("y", attention(query, key, value).y);
  expect_shared(trial, "cpu.attention.streamed", 32);
}

TEST(SplitSums, ThreadsShareTheMergeOfLongColumns) {
  Trial trial;
  trial.output("y", reduce(random_input(trial, "x", {4200, 300}), {.axes = {0}}));
  expect_shared(trial, "cpu.reduce", 32);
}

}  // namespace
}  // namespace keirin::test
