// Running plans: the checks of the caller's buffers, memory and threads.
#include <atomic>
#include <thread>

#include "tests/process/child.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/engines.hpp"

namespace {
thread_local std::int64_t allocations = 0;
thread_local std::int64_t deallocations = 0;
}  // namespace

void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept {
  if (memory != nullptr) ++deallocations;
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }

namespace keirin::test {
namespace {

class Running : public testing::Test {
 protected:
  static Plan plan_of(std::function<void(const Context&)> run, int threads = 2) {
    return runtime_with({engine_that_runs(std::move(run), {.workspace = 1000})},
                        {.threads = threads})
        .plan(softmax_graph());
  }
  void run(const Plan& plan, const RunOptions& options = {}) {
    plan.run({{x_uid, x}, {y_uid, y}}, options);
  }

  float x[5] = {};
  float y[4] = {};
};

TEST(Ports, AreListedAsTheGraphDeclaredThemWithTheirLayoutsSettled) {
  Graph graph;
  const Tensor image = graph.input("image", f32, {1, 8, 5, 5}, any_layout, {.uid = 90});
  graph.input("unused", s32, {3}, row_major, {.uid = 7});
  const Tensor pooled = pool(image, {.mode = PoolMode::max, .window = {2, 2}, .stride = {1, 1}});
  graph.output("second", relu(pooled), row_major, {.uid = 50});
  graph.output("first", pooled, channels_last, {.uid = 40});
  const Plan plan = Runtime({.threads = 1, .store = ""}).plan(graph);

  const auto port = [](Uid uid, const char* name, const Dims& strides) {
    using testing::Field;
    return AllOf(Field(&PlanPort::uid, uid), Field(&PlanPort::name, name),
                 Field(&PlanPort::spec, Field(&TensorSpec::strides, strides)));
  };
  EXPECT_THAT(plan.inputs(),
              ElementsAre(port(90, "image", {200, 1, 40, 8}), port(7, "unused", {1})));
  EXPECT_THAT(plan.outputs(),
              ElementsAre(port(50, "second", {128, 16, 4, 1}), port(40, "first", {128, 1, 32, 8})));
}

/// A kernel that returns only when `threads` threads have been inside it at once.
void meet(const Context& context) {
  std::atomic<int> arrived = 0;
  context.parallel_for(context.threads, [&](std::int64_t, int) {
    ++arrived;
    while (arrived < context.threads) std::this_thread::yield();
  });
}

/// Checks that each task is done once, and that no two calls at once have one worker number.
void check_loop(const Context& context, int tasks) {
  std::vector<std::atomic<int>> done(tasks);
  std::vector<std::atomic<int>> inside(context.threads);
  context.parallel_for(tasks, [&](std::int64_t task, int worker) {
    EXPECT_EQ(++inside.at(worker), 1);
    ++done.at(task);
    --inside[worker];
  });
  EXPECT_EQ(std::count(done.begin(), done.end(), 1), tasks);
}

TEST_F(Running, ABadBindingIsAnErrorThatNamesTheTensor) {
  const Plan plan = plan_of([](const Context&) { FAIL(); });
  const std::vector<std::pair<std::vector<Binding>, std::string>> cases = {
      {{{x_uid, x}}, "output \"y\" (UID 102) is not bound"},
      {{{x_uid, x}, {y_uid, y}, {9, x}}, "no input or output with UID 9"},
      {{{x_uid, x}, {x_uid, x}}, "input \"x\" (UID 101) is bound twice"},
      {{{x_uid, nullptr}, {y_uid, y}}, "input \"x\" (UID 101) is bound to a null pointer"},
      {{{x_uid, reinterpret_cast<char*>(x) + 1}, {y_uid, y}}, "not aligned to 4 bytes"},
      {{{x_uid, x}, {y_uid, x}}, "output \"y\" (UID 102) overlaps input \"x\""}};
  for (const auto& [bindings, message] : cases) {
    const std::optional<Error> error = plan.try_run(bindings);
    ASSERT_TRUE(error) << message;
    EXPECT_EQ(error->code(), ErrorCode::invalid_argument);
    EXPECT_THAT(error->what(), HasSubstr(message));
  }
}

TEST_F(Running, HoldsTheCallerToADeclaredAlignment) {
  Graph graph;
  const Tensor input = graph.input("x", f32, {4}, row_major, {.alignment = 16});
  const Tensor output = graph.output("y", relu(input));
  alignas(16) const float data[5] = {};
  const Plan plan = shared_runtime().plan(graph);
  plan.run({{input, data}, {output, y}});
  EXPECT_REFUSED("not aligned to 16 bytes", plan.run({{input, data + 1}, {output, y}}));
}

TEST_F(Running, EmptyTensorsNeedNoMemoryAndNoKernel) {
  const Runtime runtime = runtime_with({engine_that_runs([](const Context&) { FAIL(); })});
  const Binding bindings[] = {{x_uid, nullptr}, {y_uid, nullptr}};
  EXPECT_FALSE(runtime.plan(softmax_graph(0)).try_run(bindings));
}

TEST_F(Running, BindsHundredsOfTensorsInAnyOrder) {
  Graph graph;
  std::vector<float> inputs(500);
  std::vector<float> outputs(500);
  std::vector<Binding> bindings;
  for (int index = 499; index >= 0; --index) {
    inputs[index] = static_cast<float>(index);
    const Tensor input = graph.input("x" + std::to_string(index), f32, {1});
    bindings.push_back({graph.output("y" + std::to_string(index), relu(input)), &outputs[index]});
    bindings.push_back({input, &inputs[index]});
  }
  const Plan plan = shared_runtime().plan(graph);
  plan.run(bindings);
  EXPECT_EQ(outputs, inputs);
  bindings[0].data = &outputs[250];
  EXPECT_REFUSED("overlaps output", plan.run(bindings));
}

TEST_F(Running, AlignsTheCallersWorkspaceAndRefusesAShortOne) {
  std::byte* given = nullptr;
  const Plan plan = plan_of([&](const Context& context) { given = context.workspace; });
  std::vector<std::byte> memory(plan.workspace_bytes() + Device::allocation_alignment);
  for (std::size_t skew = 0; skew < Device::allocation_alignment; ++skew) {
    const std::span workspace(&memory[skew], plan.workspace_bytes());
    run(plan, {workspace});
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(given) % 64, 0);
    ASSERT_TRUE(given >= workspace.data() && given + 1000 <= workspace.data() + workspace.size());
  }
  EXPECT_REFUSED("workspace has 999 bytes", run(plan, {std::span(memory.data(), 999)}));
}

TEST_F(Running, AllocatesNothingOnceItsThreadsAndWorkspaceExist) {
  const Plan plan = plan_of(meet);
  std::vector<std::byte> workspace(plan.workspace_bytes());
  run(plan);
  const std::int64_t before = allocations;
  run(plan, {workspace});
  run(plan);
  EXPECT_EQ(allocations, before);
  EXPECT_GT(before, 0);
}

TEST_F(Running, ALentWorkspaceGoesWhenNoLivingPlanNeedsSoMuch) {
  constexpr std::size_t kibibyte = 1024;
  std::optional<Plan> large;
  bool drops_large = false;
  Engine engine = engine_that_runs([&](const Context&) {
    if (drops_large) large.reset();
  });
  engine.configs = [](const Request& request) {
    return std::vector{Config{.workspace = request.problem[Role::x].elements() * kibibyte}};
  };
  const auto device = std::make_shared<DisguisedCpu>();
  const Runtime runtime = runtime_with({engine}, {.device = device});
  std::optional<Plan> small = runtime.plan(softmax_graph(1));
  for (const bool while_it_is_lent : {false, true}) {
    large = runtime.plan(softmax_graph(4));
    run(runtime.plan(softmax_graph(4)));
    run(*small);
    EXPECT_EQ(device->held_bytes(), 4 * kibibyte);
    drops_large = while_it_is_lent;
    while_it_is_lent ? run(*small) : large.reset();
    drops_large = false;
    EXPECT_EQ(device->held_bytes(), 0);
    run(*small);
    EXPECT_EQ(device->held_bytes(), kibibyte);
  }
  small.reset();
  EXPECT_EQ(device->held_bytes(), 0);
}

TEST_F(Running, EachOfManyStreamsKeepsItsWorkspaceButEndedOnesDoNotPileUp) {
  const Engine engine = engine_that_runs([](const Context&) {}, {.workspace = 1024});
  const auto device = std::make_shared<DisguisedCpu>();
  const Plan plan = runtime_with({engine}, {.device = device}).plan(softmax_graph());
  std::array<char, 400> streams = {};
  const auto blocks_after = [&](int count) {
    for (char& stream : std::span(streams).first(count)) run(plan, {.stream = &stream});
    return device->held_bytes() / 1024;
  };
  EXPECT_EQ(blocks_after(40), 40);
  EXPECT_EQ(blocks_after(40), 40);
  EXPECT_EQ(blocks_after(400), 64);
}

TEST_F(Running, MemoryLevelsOffOverThousandsOfShapes) {
  const Runtime runtime({.threads = 1, .cache_bytes = 200'000});
  const std::vector<float> weights(8 * 8 * 3 * 3);
  const auto blocks_after = [&](int first, int last) {
    for (int shape = first; shape < last; ++shape) {
      Graph graph;
      const Tensor image =
          graph.input("x", f32, {1, 8, 3 + shape % 97, 3 + shape / 97}, channels_last);
      graph.output("y", conv(image, graph.constant("w", f32, {8, 8, 3, 3}, weights.data())));
      runtime.plan(graph);
    }
    return allocations - deallocations;
  };
  const std::int64_t settled = blocks_after(0, 1000);
  EXPECT_LT(blocks_after(1000, 10'000), settled + 500);
  EXPECT_EQ(runtime.cache_statistics().packed_bytes, 0);
}

TEST_F(Running, ConcurrentRunsGetTheirOwnWorkspaceAndAllTheirTasksDone) {
  const Plan plan = plan_of(
      [](const Context& context) {
        auto* const owner = reinterpret_cast<std::thread::id*>(context.workspace);
        *owner = std::this_thread::get_id();
        check_loop(context, 13);
        std::this_thread::yield();
        EXPECT_EQ(*owner, std::this_thread::get_id());
      },
      3);
  std::vector<std::jthread> callers(6);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 100; ++round) run(plan);
    });
  }
}

TEST_F(Running, ThePoolDoesEveryTaskOnceAtAnyThreadCount) {
  for (const int threads : {1, 2, 7, 64}) {
    const Plan plan = plan_of(
        [](const Context& context) {
          for (const int tasks : {0, 1, 2, 3, 63, 1000}) check_loop(context, tasks);
        },
        threads);
    for (int fewer = 0; fewer <= threads; ++fewer) run(plan, {.threads = fewer});
  }
}

TEST_F(Running, WorkersThatHaveParkedAreWoken) {
  for (const int threads : {2, 5}) {
    int met = 0;
    const Plan plan = plan_of(
        [&](const Context& context) {
          meet(context);
          met += context.threads;
        },
        threads);
    for (int round = 0; round < 20; ++round) {
      run(plan);
      std::this_thread::sleep_for(std::chrono::microseconds(25 * round));
    }
    EXPECT_EQ(met, 20 * threads);
  }
}

TEST_F(Running, AForkedChildGetsThreadsOfItsOwn) {
  std::optional<Plan> plan = plan_of(meet);
  run(*plan);
  EXPECT_TRUE(in_child([&] {
    run(*plan);
    plan.reset();
  }));
}

TEST_F(Running, UsesTheCallersPool) {
  struct Serial : ThreadPool {
    int threads() const override { return 5; }
    void run(std::int64_t tasks, int workers, LoopBody body) override {
      offered = workers;
      for (std::int64_t task = 0; task < tasks; ++task) body(task, workers - 1);
    }
    int offered = 0;
  };
  const auto pool = std::make_shared<Serial>();
  const auto kernel = [](const Context& context) { check_loop(context, 9); };
  const Plan plan = runtime_with({engine_that_runs(kernel)}, {.pool = pool}).plan(softmax_graph());
  run(plan);
  EXPECT_EQ(pool->offered, 5);
  run(plan, {.threads = 3});
  EXPECT_EQ(pool->offered, 3);
}

TEST_F(Running, RunsOnLentThreadsWhetherOrNotTheyAreConcurrent) {
  int most = 0;
  const auto in_turn = [&](int count, const std::function<void(int)>& body) {
    most = std::max(most, count);
    for (int seat = count - 1; seat >= 0; --seat) body(seat);
  };
  const auto at_once = [&](int count, const std::function<void(int)>& body) {
    most = std::max(most, count);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int seat = 0; seat < count; ++seat) threads.emplace_back(body, seat);
  };
  const auto kernel = [](const Context& context) { check_loop(context, 23); };
  for (const ParallelFor& loop : {ParallelFor(in_turn), ParallelFor(at_once)}) {
    most = 0;
    const RuntimeOptions options = {.pool = lent_threads(5, loop)};
    run(runtime_with({engine_that_runs(kernel)}, options).plan(softmax_graph()), {.threads = 3});
    EXPECT_EQ(most, 3);
  }
  EXPECT_THROW(lent_threads(0, in_turn), Error);
}

}  // namespace
}  // namespace keirin::test
