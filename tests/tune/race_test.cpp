#include <malloc.h>

#include <cmath>

#include "tests/tune/track.hpp"

namespace keirin::test {
namespace {

using enum Effort;
using Racing = OnATrack;

Engine with_configs(Engine engine, const std::vector<Config>& configs) {
  engine.configs = [configs](const Request&) { return configs; };
  return engine;
}

Engine with_tiles(const Engine& engine, int tiles) {
  std::vector<Config> configs(tiles);
  for (int tile = 0; tile < tiles; ++tile) configs[tile].knobs = {{"tile", std::to_string(tile)}};
  return with_configs(engine, configs);
}

/// "TAG VERDICT" for each measurement.
std::vector<std::string> verdicts_of(const Explanation::Step& step) {
  std::vector<std::string> lines;
  for (const Measurement& each : step.race.value().measurements) {
    lines.push_back(each.tag + " " + std::string(name_of(each.verdict)) +
                    (each.reason.empty() ? "" : ": " + each.reason));
  }
  return lines;
}

float* result_of(const Context& context) { return context.arguments.get<float>(Role::result); }

TEST_F(Racing, TheFastestWinsAndAClearLoserLeavesEarly) {
  const Runtime runtime = runtime_of({runner("first", 11), runner("fast", 10), runner("slow", 60)});
  EXPECT_EQ(chosen(runtime, heuristic), "test.first");
  EXPECT_THAT(runs, IsEmpty());
  const Explanation explanation = runtime.explain(softmax_graph(), at(measure));
  const Explanation::Step& step = explanation.steps[0];
  EXPECT_THAT(verdicts_of(step),
              ElementsAre("test.first lost", "test.fast won", "test.slow dropped"));
  EXPECT_NEAR(step.race->measurements[1].seconds, 0.01, 1e-9);
  EXPECT_THAT(std::vector(runs.begin(), runs.begin() + 7),
              ElementsAre("first", "fast", "slow", "first", "fast", "first", "fast"));
  EXPECT_THAT((std::ostringstream() << explanation).str(),
              ContainsRegex("\\* +test.fast +1 +10.000 ms +0.0% +0 B +won"));
  runs.clear();
  EXPECT_EQ(chosen(runtime, measure), "test.fast");
  EXPECT_THAT(runs, IsEmpty());
}

TEST_F(Racing, TheHeuristicsChoiceStandsAgainstASmallGainOrOneLuckyRun) {
  int run = 0;
  const auto usually_slow = [&](const Context&) { track->now += ++run == 2 ? 0 : 0.003; };
  EXPECT_EQ(chosen(runtime_of({runner("a", 10), runner("b", 9.8)}), measure), "test.a");
  const Engine steady = runner("steady", 10);
  EXPECT_EQ(chosen(runtime_of({steady, runner("lucky", 8, usually_slow)}), measure), "test.steady");
}

TEST_F(Racing, OneDisturbedTurnDoesNotCostTheHeuristicsChoiceTheRace) {
  const auto at_first = [&](const Context&) { track->now += runs.size() == 1 ? 1 : 0; };
  const Engine disturbed = runner("disturbed", 10, at_first);
  EXPECT_EQ(chosen(runtime_of({disturbed, runner("slower", 12)}), measure), "test.disturbed");
}

TEST_F(Racing, ANearTieGoesToTheSmallerWorkspace) {
  const Engine large = with_configs(runner("large", 10), {{.workspace = 4096}});
  EXPECT_EQ(chosen(runtime_of({large, runner("small", 10.1)}), measure), "test.small");
  EXPECT_EQ(chosen(runtime_of({large, runner("small", 10.5)}), measure), "test.large");
}

TEST_F(Racing, MeasureTakesTheBestOfEachEngineAndExhaustiveTakesAll) {
  Engine fallback = with_tiles(runner("fallback", 5), 2);
  fallback.priority = {{.priority = -10}};
  const Runtime runtime = runtime_of({with_tiles(runner("a", 10), 4), fallback});
  EXPECT_THAT(verdicts_of(runtime.explain(softmax_graph(), at(measure)).steps[0]),
              ElementsAre("test.a[tile=0] dropped", "test.a[tile=1] dropped",
                          "test.a[tile=2] dropped", "test.fallback[tile=0] won"));
  EXPECT_EQ(verdicts_of(runtime.explain(softmax_graph(), at(exhaustive)).steps[0]).size(), 6);
}

TEST_F(Racing, LayoutCopiesCountAgainstTheCandidateThatNeedsThem) {
  Graph graph;
  graph.output("y", softmax(graph.input("x", f32, {3, 4}, ordered({1, 0}))), row_major);
  const auto winner_with_copies_of = [&](double milliseconds) {
    Engine copier = runner("copier", milliseconds);
    copier.ops = {OpKind::pointwise};
    const Engine plain = runner("plain", 10);
    Engine picky = runner("picky", 5);
    picky.needs = {needs::layout(Role::x, row_major)};
    return runtime_of({copier, plain, picky}).plan(graph, at(measure)).steps().back().tag;
  };
  EXPECT_EQ(winner_with_copies_of(3), "test.picky");
  EXPECT_EQ(winner_with_copies_of(7), "test.plain");
}

TEST_F(Racing, APlanRunsOnFewerThreadsIfThatIsFaster) {
  int threads = 0;
  const auto best_on_two = [&](const Context& context) {
    threads = context.threads;
    track->now += 0.005 * std::abs(threads - 2);
  };
  const Plan plan =
      runtime_of({runner("a", 5, best_on_two)}, {.threads = 8}).plan(softmax_graph(1), at(measure));
  EXPECT_EQ(plan.steps()[0].threads, 2);
  threads = 0;
  float x = 0;
  float y = 0;
  plan.run({{x_uid, &x}, {y_uid, &y}});
  EXPECT_EQ(threads, 2);
}

TEST_F(Racing, AColdRaceEvictsTheCachesBeforeEachRun) {
  const auto slow_when_cold = [&, last = std::size_t{0}](const Context&) mutable {
    if (track->uploaded - last >= track->told.l3_bytes * 2) track->now += 0.02;
    last = track->uploaded;
  };
  const Runtime runtime = runtime_of({runner("warm", 5, slow_when_cold), runner("even", 10)});
  PlanOptions options = at(measure);
  EXPECT_EQ(runtime.plan(softmax_graph(), options).steps()[0].tag, "test.warm");
  options.tuning.cold_cache = true;
  EXPECT_EQ(runtime.plan(softmax_graph(), options).steps()[0].tag, "test.even");
}

TEST_F(Racing, ADeadlineBoundsTheWholePlanAndLeavesTheBestSoFar) {
  const Runtime runtime = runtime_of({runner("a", 20), runner("b", 10), runner("c", 5)});
  Graph graph;
  graph.output("y", softmax(graph.input("x", f32, {4})));
  graph.output("z", softmax(graph.input("w", f32, {5})));
  PlanOptions options = at(measure);
  options.tuning.deadline = 0.025;
  const Plan plan = runtime.plan(graph, options);
  EXPECT_EQ(plan.steps()[0].tag, "test.b");
  EXPECT_EQ(plan.steps()[1].tag, "test.a");
  EXPECT_THAT(runs, ElementsAre("a", "b", "b"));  // The last is the check.
  EXPECT_EQ(runtime.plan(graph, at(measure)).steps()[0].tag, "test.c");
  options.tuning.deadline = nan;
  EXPECT_THAT(runtime.try_plan(graph, options).error().what(), HasSubstr("deadline"));
}

TEST_F(Racing, TheCallerSeesProgressAndCanCancel) {
  std::vector<std::string> seen;
  PlanOptions options = at(measure);
  options.tuning.progress = [&](const Progress& progress) {
    EXPECT_EQ(progress.pieces, 1);
    seen.push_back(std::to_string(progress.round) + std::string(progress.tag));
    return seen.size() < 4;
  };
  const Runtime runtime = runtime_of({runner("a", 20), runner("b", 10)});
  EXPECT_THAT(verdicts_of(runtime.explain(softmax_graph(), options).steps[0]),
              ElementsAre("test.a won", "test.b skipped: the race was stopped"));
  EXPECT_THAT(seen, ElementsAre("0test.a", "0test.b", "1test.a", "1test.b"));
}

TEST_F(Racing, StaysWithinItsMemoryLimit) {
  const Runtime runtime =
      runtime_of({runner("a", 20), with_configs(runner("greedy", 1), {{.workspace = 2 << 20}}),
                  runner("b", 10)});
  PlanOptions options = at(measure);
  options.tuning.memory_limit = 100;
  EXPECT_EQ(runtime.plan(softmax_graph(), options).steps()[0].tag, "test.a");
  EXPECT_EQ(track->allocated, 0);
  options.tuning.memory_limit = 1 << 20;
  EXPECT_THAT(
      verdicts_of(runtime.explain(softmax_graph(), options).steps[0]),
      ElementsAre("test.a dropped", "test.greedy skipped: over the memory limit", "test.b won"));
  EXPECT_LT(track->allocated, 1 << 20);
  EXPECT_EQ(chosen(runtime, measure), "test.greedy");
}

TEST_F(Racing, ADeterministicPlanIsNeverRaced) {
  PlanOptions options = at(exhaustive);
  options.numerics.deterministic = true;
  const Runtime runtime = runtime_of({runner("a", 20), runner("b", 10)});
  EXPECT_EQ(runtime.plan(softmax_graph(), options).steps()[0].tag, "test.a");
  EXPECT_THAT(runs, IsEmpty());
}

TEST_F(Racing, AFastButFaultyCandidateIsDisqualifiedWithItsReason) {
  constexpr int rows = 40;
  constexpr int columns = 50;
  constexpr int pitch = 60;
  Graph graph;
  graph.output("y", softmax(graph.input("x", f32, {rows, columns})), strided({pitch, 1}));
  const auto leaving = [&](int first, int end) {
    Engine engine = runner("faulty", 1);
    engine.build = [=, right = engine.build](const Request& request, const Config& config) {
      return Kernel{[=, kernel = right(request, config)](const Context& context) {
        const std::vector before(result_of(context) + first, result_of(context) + end);
        kernel.run(context);
        std::ranges::copy(before, result_of(context) + first);
      }};
    };
    return engine;
  };
  const auto then = [&](const Aftermath& fault) { return runner("faulty", 1, fault); };
  const std::vector<std::pair<Engine, std::string>> cases = {
      {leaving(rows / 2 * pitch, (rows - 1) * pitch + columns), "left result[20, 0] unwritten"},
      {leaving(17 * pitch + 23, 17 * pitch + 24), "left result[17, 23] unwritten"},
      {then([](auto& it) { result_of(it)[(rows - 1) * pitch + columns] = 0; }),
       "wrote outside result"},
      {then([](auto& it) { result_of(it)[-1] = 0; }), "wrote outside result"},
      {then([](auto& it) { result_of(it)[columns] = 0; }), "wrote between the elements of result"},
      {with_configs(then([](auto& it) { it.workspace[256] = {}; }), {{.workspace = 256}}),
       "wrote outside its workspace"},
      {then([](const Context& it) { it.arguments.get<float>(Role::x)[7] = 0; }),
       "changed its input x"},
      {then([](auto&) { throw std::runtime_error("no luck"); }), "threw: no luck"},
      {then([](auto& it) {
         for (int row = 0; row < rows; ++row) result_of(it)[row * pitch + columns - 1] *= 1.001F;
       }),
       "for result[0, 49], not "}};
  for (const auto& [engine, reason] : cases) {
    warnings.clear();
    const Runtime runtime = runtime_of({engine, runner("right", 10)});
    EXPECT_THAT(
        verdicts_of(runtime.explain(graph, at(measure)).steps[0]),
        ElementsAre(AllOf(HasSubstr("faulty disqualified"), HasSubstr(reason)), "test.right won"));
    EXPECT_EQ(runtime.plan(graph, at(measure)).steps()[0].tag, "test.right");
    EXPECT_THAT(runtime.try_plan(graph, at(measure, {"faulty"})).error().what(), HasSubstr(reason));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr(reason)));
  }
}

TEST_F(Racing, GoesOnThroughAFaultyEnginesConfigsUntilOneHasPassed) {
  const Engine faulty = with_tiles(runner("faulty", 1, [](auto& it) { *result_of(it) = 7; }), 5);
  EXPECT_EQ(chosen(runtime_of({faulty, runner("right", 10)}), measure), "test.right");
  EXPECT_EQ(warnings.size(), 5);
}

TEST_F(Racing, WinogradGetsItsDocumentedErrorAndNoMore) {
  const auto passes = [&](float error, std::vector<Note> notes) {
    Engine engine = runner("a", 1, [=](auto& it) { *result_of(it) += error; });
    engine.notes = std::move(notes);
    return static_cast<bool>(runtime_of({engine}).try_plan(softmax_graph(1), at(measure)));
  };
  EXPECT_FALSE(passes(1.9e-5F, {}));
  EXPECT_TRUE(passes(1.9e-5F, {Note::winograd}));
  EXPECT_FALSE(passes(6e-5F, {Note::winograd}));
}

TEST_F(Racing, RestoresWhatARunOverwrites) {
  std::vector<float> firsts;
  Engine engine = runner("a", 1e-3);
  engine.in_place = {Role::x};
  engine.build = [&, right = engine.build](const Request& request, const Config& config) {
    return Kernel{[&, kernel = right(request, config)](const Context& context) {
      EXPECT_EQ(context.arguments.get(Role::x), result_of(context));
      firsts.push_back(*result_of(context));
      kernel.run(context);
    }};
  };
  Graph graph;
  const Tensor x = graph.input("x", f32, {4});
  graph.output("y", softmax(x), row_major, {.alias = x});
  runtime_of({engine}).plan(graph, at(measure));
  ASSERT_GT(firsts.size(), 3);
  EXPECT_THAT(firsts, Each(firsts[0]));
}

TEST_F(Racing, MemoryLevelsOffOverThousandsOfRaces) {
  const Runtime runtime = runtime_of({runner("a", 100)}, {.cache_bytes = 100'000});
  const auto bytes_after = [&](int first, int end) {
    for (int shape = first; shape < end; ++shape) {
      Graph graph;
      graph.output("y", softmax(graph.input("x", f32, {2}, strided({shape}))), row_major);
      runtime.plan(graph, at(measure));
      runs.clear();
    }
    return mallinfo2().uordblks;
  };
  const std::size_t settled = bytes_after(1, 1200);
  EXPECT_LE(bytes_after(1200, 2400), settled + 100'000);
}

TEST(Tuning, ASumIsAppliedOnceAndTheCallersConstantsAreNotTouched) {
  constexpr int size = 64;
  const std::vector<float> ones(size * size, 1);
  const auto weights = std::make_shared<std::vector<float>>(size * size, 2);
  std::vector<float> sums(size * size, 5);
  Graph graph;
  const Tensor x = graph.input("x", f32, {size, size});
  const Tensor w =
      graph.constant("w", f32, {size, size},
                     Constant::borrow(weights->data(), sizeof(float) * size * size, weights));
  const Tensor sum = graph.input("sum", f32, {size, size});
  const Tensor y = graph.output("y", matmul(x, w) + sum, row_major, {.alias = sum});
  const Runtime runtime;
  ASSERT_TRUE(runtime.explain(graph, {.effort = exhaustive}).steps[0].race);
  runtime.plan(graph, {.effort = exhaustive})
      .run({{x, ones.data()}, {sum, sums.data()}, {y, sums.data()}});
  EXPECT_THAT(sums, Each(2 * size + 5));
  EXPECT_THAT(*weights, Each(2));
}

}  // namespace
}  // namespace keirin::test
