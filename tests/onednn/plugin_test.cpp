#include <thread>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

using testing::Field;

const Runtime& runtime() {
  static const Runtime loaded = [] {
    Runtime made({.threads = 2});
    made.load_plugin("onednn");
    return made;
  }();
  return loaded;
}

const PlanOptions only_onednn = {
    .filter = {.keep = {"onednn"}, .allow = {Note::drops_nan, Note::saturates}}};

/// oneDNN's first choice must do the whole graph in one step, and every choice must be right.
void expect_every_implementation_right(const Trial& trial) {
  EXPECT_EQ(runtime().plan(trial.graph, only_onednn).steps().size(), 1);
  int implementations = 0;
  for (const Candidate& candidate : runtime().candidates(trial.graph, only_onednn.filter)) {
    const Plan plan = runtime().plan(trial.graph, candidate, only_onednn);
    EXPECT_EQ(faults_of(trial.run(plan), trial.expectations(plan)), "");
    ++implementations;
  }
  EXPECT_GT(implementations, 0);
}

Tensor small_convolution(Trial& trial) {
  const Tensor x = trial.input("x", f32, {2, 16, 6, 6}, uniform(-1, 1, 1), channels_last);
  const Tensor w = trial.constant("w", f32, {16, 16, 3, 3}, uniform(-1, 1, 2));
  return conv(x, w, {.padding = {1, 1}, .bias = trial.constant("b", f32, {16}, uniform(-1, 1, 3))});
}

TEST(OneDnn, RanksBelowTheBuiltInEngines) {
  Trial trial;
  trial.output("y", small_convolution(trial));
  EXPECT_THAT(runtime().plan(trial.graph).steps()[0].tag, StartsWith("cpu."));
  EXPECT_THAT(runtime().plan(trial.graph, only_onednn).steps()[0].tag, StartsWith("onednn[impl="));
}

TEST(OneDnn, FusesABiasASumAndAnActivation) {
  Trial trial;
  const Tensor old = trial.input("old", f32, {2, 16, 6, 6}, uniform(-1, 1, 4), channels_last);
  trial.output("y", relu(small_convolution(trial) + linear(old, 0.5)), {}, {.alias = old});
  expect_every_implementation_right(trial);
}

TEST(OneDnn, SumsAnAliasedInputThatIsBoundToAnotherBuffer) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {1, 2});
  const Tensor w = graph.input("w", f32, {2, 2});
  const Tensor old = graph.input("old", f32, {1, 2});
  const Tensor y = graph.output("y", matmul(x, w) + old, {}, {.alias = old});
  const std::vector<float> values = {1, 2, 3, 4};
  const std::vector<float> summand = {100, 200};
  std::vector<float> result(2);
  runtime()
      .plan(graph, only_onednn)
      .run({{x, values.data()}, {w, values.data()}, {old, summand.data()}, {y, result.data()}});
  EXPECT_THAT(result, ElementsAre(107, 210));
}

TEST(OneDnn, WritesAndReadsTheDocumentedIndices) {
  for (const Layout& layout : {channels_first, channels_last}) {
    for (const std::int64_t size : {3, 16}) {
      const PoolOptions options = {.window = {size, size}, .stride = {2, 2}, .padding = {1, 1}};
      Trial forward;
      const PoolResult pooled = max_pool_with_indices(
          forward.input("x", f32, {2, 9, 18, 18}, uniform(-1, 1), layout), options);
      forward.output("y", pooled.y, layout);
      const Tensor indices = forward.output("indices", pooled.indices, layout);
      expect_every_implementation_right(forward);

      Trial backward;
      const Tensor dy = backward.input("dy", f32, indices.dims(), uniform(-1, 1), layout);
      const Tensor saved = backward.input("indices", indices.type(), indices.dims(),
                                          listed(forward.run_reference()[indices]), layout);
      backward.output("dx", pool_gradient(dy, {18, 18}, options, saved), layout);
      expect_every_implementation_right(backward);
    }
  }
}

TEST(OneDnn, KeepsNanUnlessItsNoteSaysOtherwise) {
  int kept = 0;
  for (int number = 0; number <= static_cast<int>(Function::erf); ++number) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {20}, all_equal(nan));
    const Tensor y = trial.output("y", pointwise({static_cast<Function>(number), 0.5, 2}, {x}));
    for (const Candidate& candidate : runtime().candidates(trial.graph, {.keep = {"onednn"}})) {
      EXPECT_THAT(trial.run(runtime().plan(trial.graph, candidate))[y], Each(IsNan())) << number;
      ++kept;
    }
  }
  EXPECT_GT(kept, 0);
}

TEST(OneDnn, NamesAFunctionThatItLacks) {
  using enum Function;
  for (const Function function : {floor, sin, cos, power}) {
    Graph graph;
    std::vector arguments = {graph.input("x", f32, {4})};
    if (arity_of(function) == 2) arguments.push_back(graph.input("exponent", f32, {4}));
    graph.output("y", pointwise({function}, arguments));
    const std::string reason = "has no " + std::string(name_of(function));
    EXPECT_THAT(runtime().explain(graph).steps.at(0).refusals,
                Contains(Field(&Refusal::reason, HasSubstr(reason))));
  }
}

TEST(OneDnn, RefusesWhatItCannotExpressWithAReason) {
  Graph graph;
  graph.output("y", softmax(graph.input("x", f32, {2, 3}), {.form = SoftmaxForm::inf_as_zero}));
  EXPECT_THAT(runtime().explain(graph).steps.at(0).refusals,
              Contains(Field(&Refusal::reason, HasSubstr("has no inf-as-zero softmax"))));
}

TEST(OneDnn, RunsOnePlanFromSeveralThreadsAtOnce) {
  Trial trial;
  const Tensor y = trial.output("y", small_convolution(trial));
  const Plan plan = runtime().plan(trial.graph, only_onednn);
  const Outcome alone = trial.run(plan);
  std::array<std::jthread, 3> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int run = 0; run < 10; ++run) EXPECT_EQ(trial.run(plan)[y], alone[y]);
    });
  }
}

}  // namespace
}  // namespace keirin::test
