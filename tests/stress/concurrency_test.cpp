// Many threads that plan, tune, run, add engines and evict at once, on shared runtimes, plans,
// constants and one store. Every result is compared with one worked out here. The thread
// sanitizer has the most to say about these tests.
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <filesystem>
#include <thread>

#include "tests/support/layer.hpp"

namespace keirin::test {
namespace {

constexpr int shapes = Layer::shapes;
/// Room for about two plans, so that most new ones evict another.
constexpr std::size_t small_cache = 12'000;

using Job = std::function<void(int round)>;

/// Gives each job two threads, which start each round together.
void run_together(int rounds, const std::vector<Job>& jobs) {
  std::barrier start(2 * std::ssize(jobs));
  std::vector<std::jthread> threads;
  threads.reserve(2 * jobs.size());
  for (std::size_t index = 0; index < 2 * jobs.size(); ++index) {
    threads.emplace_back([&, index] {
      for (int round = 0; round < rounds; ++round) {
        start.arrive_and_wait();
        EXPECT_NO_THROW(jobs[index / 2](round));
      }
    });
  }
}

class ManyThreads : public testing::Test {
 protected:
  ~ManyThreads() override { std::filesystem::remove(path); }

  Runtime new_runtime(const std::string& store = {}) const {
    const auto log = [](LogLevel level, std::string_view line) {
      EXPECT_NE(level, LogLevel::warning) << line;
    };
    return Runtime({.threads = 3, .cache_bytes = small_cache, .log = log, .store = store});
  }

  void check(const Plan& plan) const { EXPECT_TRUE(layer.is_right(plan)) << plan.steps()[0].tag; }

  Job planning(const Runtime& runtime, Effort effort = Effort::heuristic) const {
    return [&, effort](int round) {
      check(runtime.plan(layer.graph(round % shapes), {.effort = effort}));
    };
  }

  /// An engine that refuses everything still empties the cache when it comes.
  Job adding_engines(Runtime& runtime) {
    return [&](int /*round*/) {
      const std::string name = fmt::format("test.idle{}", engines_added++);
      runtime.add_engine({.name = name,
                          .ops = {OpKind::matmul},
                          .needs = {needs::types({f64})},
                          .build = [](const Request&, const Config&) { return Kernel{}; }});
      runtime.add_priority_rule(name, {.priority = 1});
    };
  }

  const Layer layer;
  const std::string path = fmt::format("{}keirin-stress-{}.sqlite", testing::TempDir(), getpid());
  std::atomic<int> engines_added = 0;
};

TEST_F(ManyThreads, PlanRunListAndEvictOnOneRuntime) {
  Runtime runtime = new_runtime();
  const std::size_t engines = runtime.engines().size();
  const Graph shared_graph = layer.graph(shapes - 1);
  std::optional<Plan> shared_plan = runtime.plan(shared_graph);
  const Job every_shape = [&](int round) {
    for (int shape = 0; shape < shapes; ++shape) planning(runtime)(round + shape);
  };
  const Job every_candidate = [&](int /*round*/) {
    const Graph graph = layer.graph(1);
    for (const Candidate& candidate : runtime.candidates(graph, {.exclude = {Note::reference}})) {
      check(runtime.plan(graph, candidate));
    }
  };
  run_together(40,
               {every_shape, every_candidate, planning(runtime), adding_engines(runtime),
                [&](int /*round*/) { check(*shared_plan); },
                [&](int /*round*/) { check(runtime.plan(shared_graph)); },
                [&](int /*round*/) { EXPECT_EQ(runtime.explain(shared_graph).steps.size(), 1U); },
                [&](int /*round*/) { EXPECT_LE(runtime.cache_statistics().bytes, small_cache); }});
  EXPECT_EQ(runtime.engines().size(), engines + engines_added);
  shared_plan.reset();
  EXPECT_EQ(runtime.cache_statistics().packed_bytes, 0U);
}

TEST_F(ManyThreads, TuneOnTwoRuntimesWhileOthersReadAndPruneTheirStore) {
  Runtime first = new_runtime(path);
  const Runtime second = new_runtime(path);
  Store store(path);
  const Job reading = [&](int /*round*/) {
    for (const Race& race : store.races()) {
      EXPECT_EQ(std::ranges::count(race.measurements, Verdict::won, &Measurement::verdict), 1);
    }
  };
  const Job pruning = [&](int round) {
    if (round == 1) Store(path).prune([](const Race& /*race*/) { return true; });
  };
  run_together(
      shapes, {planning(first, Effort::measure), planning(second, Effort::measure), planning(first),
               planning(second), adding_engines(first), reading, pruning});
  EXPECT_GE(store.races().size(), shapes - 2U);
}

TEST_F(ManyThreads, MakeAndDropRuntimesWhileTheirPlansRunElsewhere) {
  std::mutex mutex;
  Plan latest = new_runtime().plan(layer.graph(0));
  const Job replacing = [&](int round) {
    Plan plan = new_runtime().plan(layer.graph(round % shapes));
    check(plan);
    const std::lock_guard lock(mutex);
    std::swap(plan, latest);
  };
  const Job running = [&](int /*round*/) {
    std::unique_lock lock(mutex);
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): another thread replaces it.
    const Plan plan = latest;
    lock.unlock();
    check(plan);
  };
  run_together(30, {replacing, running, running});
}

}  // namespace
}  // namespace keirin::test
