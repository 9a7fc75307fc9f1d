// What plans share: cached choices, and the memory that is made from constants.
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "tests/support/engines.hpp"

namespace keirin::test {
namespace {

struct Counts {
  std::atomic<int> builds = 0;
  std::atomic<int> packs = 0;
  std::atomic<int> pointwise_runs = 0;
};

/// Multiplies a column by a 1x1 matrix, which it packs as a double. `host` turns the device's
/// addresses into the host's.
Engine scaler(Counts& counts, const std::function<void*(void*)>& host = std::identity()) {
  Engine engine = stand_in("test.scaler", {OpKind::matmul});
  engine.configs = [](const Request&) {
    return std::vector<Config>{{.packing = Packing{"double", sizeof(double)}}};
  };
  engine.build = [&counts, host](const Request& request, const Config&) {
    ++counts.builds;
    const auto floats = [host](const Context& context, Role role) {
      return static_cast<float*>(host(context.arguments.get(role)));
    };
    const auto run = [=, rows = request.problem[Role::x].elements()](const Context& context) {
      EXPECT_EQ(context.arguments.get(Role::w), nullptr);
      const double factor = *static_cast<double*>(host(context.packed));
      for (int row = 0; row < rows; ++row) {
        floats(context, Role::result)[row] = floats(context, Role::x)[row] * factor;
      }
    };
    const auto pack = [=, &counts](const Context& context) {
      ++counts.packs;
      *static_cast<double*>(host(context.packed)) = *floats(context, Role::w);
    };
    return Kernel{run, pack};
  };
  return engine;
}

Engine counting_pointwise(Counts& counts) {
  Engine engine = stand_in("test.pointwise", {OpKind::pointwise});
  engine.build = [&counts, build = engine.build](const Request& request, const Config& config) {
    return Kernel{[&counts, kernel = build(request, config)](const Context& context) {
      ++counts.pointwise_runs;
      kernel.run(context);
    }};
  };
  return engine;
}

Constant constant_of(float value) { return Constant::copy(&value, sizeof(value)); }

/// The input's UID is `uid`, and the output's the next.
Graph scaling(const Constant& factor, std::int64_t rows = 1, Uid uid = x_uid, double folded = 1) {
  Graph graph;
  const Tensor x = graph.input("x" + std::to_string(uid), f32, {rows, 1}, row_major, {.uid = uid});
  const Tensor w = graph.constant("w", f32, {1, 1}, factor);
  graph.output("y", matmul(x, folded == 1 ? w : linear(w, folded)), {}, {.uid = uid + 1});
  return graph;
}

float apply(const Plan& plan, float x, Uid uid = x_uid) {
  float y = 0;
  plan.run({{uid, &x}, {uid + 1, &y}});
  return y;
}

class Sharing : public testing::Test {
 protected:
  Counts counts;
  Runtime runtime = runtime_with({scaler(counts), counting_pointwise(counts)});
  Constant three = constant_of(3);
};

TEST_F(Sharing, GraphsThatDifferInUidsNamesAndConstantsShareAChoiceButNotAResult) {
  const Plan first = runtime.plan(scaling(three));
  const Plan second = runtime.plan(scaling(constant_of(5), 1, 7));
  EXPECT_EQ(apply(first, 2), 6);
  EXPECT_EQ(apply(second, 2, 7), 10);
  EXPECT_EQ(counts.builds, 1);
  EXPECT_EQ(runtime.cache_statistics().hits, 1);
  EXPECT_EQ(runtime.cache_statistics().misses, 1);
}

TEST_F(Sharing, RepeatedLayersShareAKernelButNotTheirWeights) {
  Graph graph;
  Tensor value = graph.input("x", f32, {1, 1}, row_major, {.uid = x_uid});
  for (int factor = 2; factor <= 10; ++factor) {
    value = matmul(value, graph.constant("w", f32, {1, 1}, constant_of(factor)));
  }
  graph.output("y", value, {}, {.uid = y_uid});
  EXPECT_EQ(apply(runtime.plan(graph), 1), 3'628'800);
  EXPECT_EQ(counts.builds, 1);
}

TEST_F(Sharing, EveryOptionThatBearsOnTheChoiceHasItsOwnEntry) {
  const Runtime two = runtime_with({scaler(counts)}, {.threads = 2});
  const auto any = [](const Candidate&) { return true; };
  const std::vector<PlanOptions> distinct = {{},
                                             {.filter = {.keep = {"test."}}},
                                             {.filter = {.skip = {"cpu."}}},
                                             {.filter = {.deny = {"cpu."}}},
                                             {.filter = {.exclude = {Note::tf32}}},
                                             {.filter = {.allow = {Note::tf32}}},
                                             {.filter = {.workspace_limit = 0}},
                                             {.filter = {.predicate = any}},
                                             {.filter = {.predicate = any}},
                                             {.numerics = {.math = MathMode::bf16}},
                                             {.numerics = {.deterministic = true}},
                                             {.threads = 1}};
  for (const PlanOptions& options : distinct) two.plan(scaling(three), options);
  EXPECT_EQ(counts.builds, distinct.size());
}

TEST_F(Sharing, ThreadsThatAskAtOnceBuildAndPackOnce) {
  Engine slow = scaler(counts);
  slow.build = [build = slow.build](const Request& request, const Config& config) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return build(request, config);
  };
  const Runtime shared = runtime_with({slow});
  const Graph graph = scaling(three);
  std::vector<std::optional<Plan>> plans(8);
  std::vector<std::thread> threads;
  threads.reserve(plans.size());
  for (std::optional<Plan>& plan : plans) threads.emplace_back([&] { plan = shared.plan(graph); });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(counts.builds, 1);
  EXPECT_EQ(counts.packs, 1);
}

TEST_F(Sharing, TheCacheKeepsTheMostRecentWithinItsLimit) {
  constexpr std::size_t limit = 50'000;
  const Runtime small = runtime_with({scaler(counts)}, {.cache_bytes = limit});
  for (int rows = 2; rows < 200; ++rows) {
    small.plan(scaling(three, 1));
    small.plan(scaling(three, rows));
    ASSERT_LE(small.cache_statistics().bytes, limit);
  }
  EXPECT_EQ(counts.builds, 199);
  small.plan(scaling(three, 2));
  EXPECT_EQ(counts.builds, 200);
}

TEST_F(Sharing, PackedConstantsServeEveryBatchSizeAndDieWithTheirLastPlan) {
  std::optional<Plan> first = runtime.plan(scaling(three, 5));
  std::optional<Plan> second = runtime.plan(scaling(three, 1));
  EXPECT_EQ(counts.packs, 1);
  first.reset();
  EXPECT_EQ(runtime.cache_statistics().packed_bytes, sizeof(double));
  EXPECT_EQ(apply(*second, 2), 6);
  second.reset();
  EXPECT_EQ(runtime.cache_statistics().packed_bytes, 0);
}

TEST_F(Sharing, APackedCopyIsFoundWithoutFoldingAgain) {
  const Plan first = runtime.plan(scaling(three, 5, x_uid, 10));
  const Plan second = runtime.plan(scaling(three, 1, x_uid, 10));
  EXPECT_EQ(counts.pointwise_runs, 1);
  EXPECT_EQ(runtime.cache_statistics().packed_bytes, sizeof(double));
  EXPECT_EQ(apply(second, 2), 60);
  EXPECT_EQ(apply(runtime.plan(scaling(three, 1, x_uid, 100)), 2), 600);
}

TEST_F(Sharing, APlanLetsGoOfAConstantThatItHasPacked) {
  const auto weight = std::make_shared<float>(4);
  const Plan plan = runtime.plan(scaling(Constant::borrow(weight.get(), sizeof(float), weight)));
  EXPECT_EQ(weight.use_count(), 1);
  EXPECT_EQ(apply(plan, 2), 8);
}

TEST_F(Sharing, ChangingWeightsArePackedInTheWorkspaceOnEveryRun) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {1, 1});
  const Tensor y = graph.output("y", matmul(x, x));
  EXPECT_EQ(runtime.candidates(graph).begin()->workspace_bytes(), sizeof(double));
  const Plan plan = runtime.plan(graph);
  for (const float value : {2.0F, 3.0F}) {
    float square = 0;
    plan.run({{x, &value}, {y, &square}});
    EXPECT_EQ(square, value * value);
  }
}

TEST_F(Sharing, APlanOutlivesItsGraphAndItsRuntime) {
  const Plan plan = runtime_with({scaler(counts)}).plan(scaling(constant_of(7)));
  EXPECT_EQ(apply(plan, 2), 14);
}

/// Hands out addresses that fault when the host touches them. The bytes are kept elsewhere.
class FarDevice : public Device {
 public:
  ~FarDevice() override { munmap(addresses_, capacity); }

  const DeviceFacts& facts() const override { return facts_; }
  std::shared_ptr<void> allocate(std::size_t bytes) override {
    if (bytes > largest) throw std::bad_alloc();
    return {addresses_ + largest * allocations_++, [](void*) {}};
  }
  void upload(void* destination, const void* source, std::size_t bytes) override {
    ++uploads;
    std::memcpy(host(destination), source, bytes);
  }
  void download(void* destination, const void* source, std::size_t bytes) override {
    std::memcpy(destination, host(source), bytes);
  }
  double time(const std::function<void()>& work) override {
    work();
    return 0;
  }
  void* host(const void* address) {
    return &bytes_.at(static_cast<const std::byte*>(address) - addresses_);
  }

  int uploads = 0;

 private:
  static constexpr std::size_t largest = 1024;
  static constexpr std::size_t capacity = 64 * largest;
  DeviceFacts facts_{.kind = "far", .host_memory = false};
  std::vector<std::byte> bytes_ = std::vector<std::byte>(capacity);
  std::byte* addresses_ = static_cast<std::byte*>(
      mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  int allocations_ = 0;
};

class OnAFarDevice : public Sharing {
 protected:
  OnAFarDevice() {
    Engine engine = scaler(counts, [this](void* address) { return device->host(address); });
    engine.device = "far";
    runtime = runtime_with({engine}, {.device = device});
  }

  /// x * three * 3, with `three` as packed weights in one step and read as it is in the other.
  Graph two_steps(std::int64_t rows) const {
    Graph graph;
    const Tensor x = graph.input("x", f32, {1, 1}, row_major, {.uid = x_uid});
    const Tensor w = graph.constant("w", f32, {1, 1}, three);
    graph.output("y", matmul(matmul(broadcast(w, {rows, 1}), x), w), {}, {.uid = y_uid});
    return graph;
  }

  std::shared_ptr<FarDevice> device = std::make_shared<FarDevice>();
};

TEST_F(OnAFarDevice, TheLibraryUploadsConstantsOnceAndNeverTouchesTensors) {
  const Plan other = runtime.plan(two_steps(2));
  const Plan plan = runtime.plan(two_steps(1));
  EXPECT_EQ(device->uploads, 1);
  const auto x = device->allocate(sizeof(float));
  const auto y = device->allocate(sizeof(float));
  *static_cast<float*>(device->host(x.get())) = 2;
  plan.run({{x_uid, x.get()}, {y_uid, y.get()}});
  EXPECT_EQ(*static_cast<float*>(device->host(y.get())), 18);
}

TEST_F(OnAFarDevice, RunningOutOfMemoryIsAnError) {
  const auto x = device->allocate(1);
  const auto y = device->allocate(1);
  const Binding bindings[] = {{x_uid, x.get()}, {y_uid, y.get()}};
  const std::optional<Error> error = runtime.plan(two_steps(1000)).try_run(bindings);
  ASSERT_TRUE(error);
  EXPECT_EQ(error->code(), ErrorCode::out_of_memory);
}

}  // namespace
}  // namespace keirin::test
