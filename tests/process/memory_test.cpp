// Running out of memory is an error, after which all works as before.
#include <filesystem>

#include "tests/cli/invoke.hpp"
#include "tests/model/models.hpp"
#include "tests/process/child.hpp"
#include "tests/support/layer.hpp"

namespace {
/// This thread's allocations fail once this has counted down to 0.
thread_local std::int64_t allocations_left = -1;
thread_local bool fails_only_once = false;
}  // namespace

void* operator new(std::size_t bytes) {
  const bool fails = allocations_left == 0;
  if (!fails || fails_only_once) --allocations_left;
  if (void* memory = fails ? nullptr : std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace keirin::test {
namespace {

/// Makes the first allocation of `work` fail, then the second, and so on in steps of `step`, until
/// none is left to fail. `check` comes after each attempt.
void fail_each_allocation(const std::function<void()>& work, const std::function<void()>& check,
                          int step = 1) {
  for (const bool once : {false, true}) {
    fails_only_once = once;
    int errors = 0;
    for (std::int64_t allowed = 0, left = 0; left <= 0; allowed += step) {
      std::optional<ErrorCode> code;
      allocations_left = allowed;
      try {
        work();
      } catch (const Error& error) {
        code = error.code();
      }
      left = std::exchange(allocations_left, -1);
      errors += code ? 1 : 0;
      EXPECT_EQ(code.value_or(ErrorCode::out_of_memory), ErrorCode::out_of_memory);
      check();
      ASSERT_FALSE(testing::Test::HasFailure()) << "at allocation " << allowed;
    }
    EXPECT_GT(errors, 0);
  }
}

class OutOfMemory : public cli::WithFiles {
 protected:
  const Layer layer;
  const Graph graph = layer.graph(2);
  Runtime runtime{{.threads = 2}};
};

TEST_F(OutOfMemory, AtAnyPointOfPlanningLeavesNoWorsePlanInTheCache) {
  const std::string tag = Runtime({.threads = 2}).plan(graph).steps()[0].tag;
  fail_each_allocation([&] { *runtime.try_plan(graph); },
                       [&] {
                         EXPECT_EQ(runtime.cache_statistics().packed_bytes, 0U);
                         const Plan plan = runtime.plan(graph);
                         EXPECT_EQ(plan.steps()[0].tag, tag);
                         EXPECT_TRUE(layer.is_right(plan));
                         runtime.add_priority_rule("reference", {});  // Empties the cache.
                       });
}

TEST_F(OutOfMemory, AtAnyPointOfARaceDisqualifiesNothing) {
  // A clock that jumps ends the race after its first few turns.
  double now = 0;
  const PlanOptions options{.effort = Effort::measure,
                            .tuning = {.deadline = 12, .clock = [&] { return ++now; }}};
  runtime = Runtime({.threads = 1, .log = [](LogLevel level, std::string_view line) {
                       EXPECT_NE(level, LogLevel::warning) << line;
                     }});
  fail_each_allocation([&] { runtime.plan(graph, options); },
                       [&] { EXPECT_TRUE(layer.is_right(runtime.plan(graph))); }, 13);
}

TEST_F(OutOfMemory, AtAnyPointOfMakingARuntimeIsAnError) {
  fail_each_allocation([] { Runtime({.threads = 2, .store = ""}); }, [] {}, 3);
}

/// A chain of products with so many matrices, each of which reverses the order of x's columns.
Model reversing_model(int layers, std::int64_t width, const Runtime& runtime) {
  std::vector<Constant> weights;
  weights.reserve(layers);
  for (int layer = 0; layer < layers; ++layer) {
    weights.push_back(Constant::make(width * width * sizeof(float), [&](void* memory) {
      auto* const w = static_cast<float*>(memory);
      std::fill_n(w, width * width, 0.0F);
      for (std::int64_t row = 0; row < width; ++row) w[row * width + width - 1 - row] = 1;
    }));
  }
  const auto tracer = [=](Trace& trace) {
    Tensor x = trace.inputs()[0];
    for (const Constant& w : weights)
      x = matmul(x, trace.graph().constant("", f32, {width, width}, w));
    return std::vector{x};
  };
  return {{{{"x", f32, {{"rows", width}}}}, {{"y", f32}}}, tracer, {runtime}};
}

void expect_reversal(const Model& model, std::int64_t width) {
  const Array x = whole_numbers({1, width});
  std::vector<double> expected = values_of(x);
  std::ranges::reverse(expected);
  EXPECT_EQ(values_of(model.run({{"x", x}}).at("y")), expected);
}

TEST_F(OutOfMemory, AtAnyPointOfAModelsFirstCallLosesNoWeight) {
  constexpr std::int64_t width = 128;
  Model model = reversing_model(3, width, runtime);
  const Arrays inputs = {{"x", whole_numbers({40, width})}};
  fail_each_allocation([&] { model.run(inputs); },
                       [&] {
                         expect_reversal(model, width);
                         model = reversing_model(3, width, runtime);
                         EXPECT_EQ(runtime.cache_statistics().packed_bytes, 0U);
                       });
}

TEST_F(OutOfMemory, SparesAModelWhoseWeightsFitOnceAndFailsOnlyTheCallThatIsTooLarge) {
  EXPECT_TRUE(in_child([] {
    constexpr std::int64_t width = 512;
    const Model model = reversing_model(101, width, Runtime({.threads = 1}));  // Of 101 MiB.
    const Arrays large = {{"x", Array::allocate(f32, {1 << 16, width})}};
    cap_memory(8 * mebibyte);
    expect_reversal(model, width);
    EXPECT_THAT(model.try_run(large).error().what(), HasSubstr("out of memory: these inputs need"));
    expect_reversal(model, width);
  }));
}

TEST_F(OutOfMemory, ForAPackingLeavesTheWeightsToALaterCall) {
  EXPECT_TRUE(in_child([] {
    constexpr std::int64_t width = 4096;
    const Model model = reversing_model(1, width, Runtime({.threads = 1}));
    cap_memory(8 * mebibyte);
    EXPECT_THAT(model.try_run({{"x", whole_numbers({1, width})}}).error().what(),
                HasSubstr("no room for 67108864 bytes of weights"));
    lift_memory_cap();
    expect_reversal(model, width);
  }));
}

/// Two steps, with 256 MiB between them.
Graph with_large_intermediate() {
  Graph graph;
  const Tensor x = graph.input("x", f32, {1}, row_major, {.uid = x_uid});
  const Tensor wide = softmax(broadcast(x, {8192, 8192}));
  graph.output("y", reduce(wide, {ReduceMode::max, {0, 1}}), row_major, {.uid = y_uid});
  return graph;
}

TEST_F(OutOfMemory, UnderACapOnTheAddressSpaceLastsOnlyAsLongAsTheCap) {
  EXPECT_TRUE(under_caps(64 * mebibyte, [&] {
    const Plan plan = runtime.plan(with_large_intermediate());
    const float x = 3;
    float y = 0;
    const std::array<Binding, 2> bindings = {{{x_uid, &x}, {y_uid, &y}}};
    EXPECT_EQ(error_of([&] { plan.run(bindings); }).code(), ErrorCode::out_of_memory);
    EXPECT_EQ(error_of([&] { Constant::copy(&x, 256 * mebibyte); }).code(),
              ErrorCode::out_of_memory);
    EXPECT_TRUE(layer.is_right(runtime.plan(graph)));
    const Explanation::Step step =
        runtime.explain(with_large_intermediate(), {.effort = Effort::measure}).steps.at(0);
    EXPECT_EQ(step.race.value().measurements.at(0).reason, "out of memory");
    lift_memory_cap();
    plan.run(bindings);
    EXPECT_EQ(y, 1.0F / 8192);
  }));
}

TEST_F(OutOfMemory, ForTheStacksOfThreadsLeavesTheirWorkToTheCaller) {
  EXPECT_TRUE(under_caps(64 * mebibyte, [&] {
    pthread_attr_t huge_stack;
    pthread_attr_init(&huge_stack);
    pthread_attr_setstacksize(&huge_stack, 1024 * mebibyte);
    ASSERT_EQ(pthread_setattr_default_np(&huge_stack), 0);
    EXPECT_TRUE(layer.is_right(Runtime({.threads = 7}).plan(layer.graph(Layer::shapes - 1))));
    const std::filesystem::directory_iterator threads("/proc/self/task");
    EXPECT_EQ(std::ranges::distance(threads), 1);
    const cli::Invocation run =
        cli::invoke("bench --mode-modifier=P --threads=3 --softmax --mb=1,2,3 1x30");
    EXPECT_THAT(run.output, HasSubstr("passed:3")) << run.errors;
  }));
}

TEST_F(OutOfMemory, OnTheCommandLineSkipsTheProblemOrEndsWithAMessage) {
  EXPECT_TRUE(under_caps(64 * mebibyte, [] {
    const cli::Invocation run = cli::invoke(
        "bench --matmul 8192x8192:8192x8 8x8192:8192x8192 "
        "2x2:2x2");
    EXPECT_EQ(run.after("SKIPPED (Not enough RAM)").size(), 2U);
    EXPECT_THAT(run.output, HasSubstr("2:PASSED"));
    const cli::Invocation listing = cli::invoke(
        "bench --mode=L --softmax --repeats-per-prb=1000000 --axis=0,1,2,3 --mb=1,2 2x3");
    EXPECT_EQ(listing.errors, "keirin: out of memory\n");
    EXPECT_EQ(listing.exit, 1);
  }));
}

}  // namespace
}  // namespace keirin::test
