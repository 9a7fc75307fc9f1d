// Steps that share one parallel loop. The oracle is the same graph with every intermediate as an
// output, whose steps run one after the other.

#include "tests/support/devices.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

/// Gives tasks to workers at random, in short runs, as heavy stealing would.
class StealingPool : public ThreadPool {
 public:
  explicit StealingPool(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }
  void run(std::int64_t tasks, int workers, LoopBody body) override {
    ++loops;
    const std::int64_t start = dice_.between(0, static_cast<int>(tasks) - 1);
    int worker = 0;
    for (std::int64_t done = 0; done < tasks; ++done) {
      if (dice_.one_in(2)) worker = dice_.between(0, workers - 1);
      body((start + done) % tasks, worker);
    }
  }

  int loops = 0;

 private:
  int threads_;
  Dice dice_{1};
};

/// With the caches of a Zen 3 on every host. By its clock, everything takes a second.
struct SteadyCpu : DisguisedCpu {
  SteadyCpu() {
    told.l2_bytes = typical_caches[0].l2_bytes;
    told.l3_bytes = typical_caches[0].l3_bytes;
  }
  double time(const std::function<void()>& work) override {
    work();
    return 1;
  }
};

Runtime runtime_of(int threads, std::shared_ptr<ThreadPool> pool = {}) {
  return Runtime({.device = std::make_shared<SteadyCpu>(),
                  .threads = threads,
                  .pool = std::move(pool),
                  .store = ""});
}

Plan plan_of(const Trial& trial, const Runtime& runtime) {
  return runtime.plan(trial.graph, {.filter = {.skip = {"winograd", "kn2row"}},
                                    .numerics = {.deterministic = true}});
}

/// A '+' for each step that is joined to the one before, and a '.' for any other.
std::string joins_of(const Plan& plan) {
  std::string joins;
  for (const PlanStep& step : plan.steps()) joins += step.joined ? '+' : '.';
  return joins;
}

struct Layers {
  Dims x = {1, 8, 45, 37};
  std::int64_t wide = 52;
  std::int64_t first_taps = 1;
  ConvOptions filter = {.padding = {1, 1}, .groups = 52};
  std::int64_t taps = 3;
  Type type = f32;
  Values filter_weights = uniform(-1, 1, 3);
};

/// Expansion, filter and projection, with the input added if it fits.
struct InvertedResidual : Trial {
  enum class Outputs : std::uint8_t { last, all, in_place };

  explicit InvertedResidual(const Layers& shape, Outputs outputs = Outputs::last) {
    const auto weights = [&](const Dims& dims, const Values& values) {
      return constant("", shape.type, dims, values);
    };
    const auto between = [&](const Tensor& sums) {
      const Tensor bias = weights({1, shape.wide, 1, 1}, uniform(-1, 1, 4));
      const Tensor value = convert(pointwise({Function::swish}, {sums + bias}), shape.type);
      if (outputs == Outputs::all) output("", value, channels_last);
      return value;
    };
    const Tensor x = input("x", shape.type, shape.x, uniform(-1, 1), channels_last, {.uid = 100});
    const std::int64_t first = shape.first_taps;
    const Tensor expanded =
        between(conv(x, weights({shape.wide, shape.x[1], first, first}, uniform(-1, 1, 2)),
                     {.padding = {first / 2, first / 2}}));
    const Dims filter = {shape.wide, shape.wide / shape.filter.groups, shape.taps, shape.taps};
    const Tensor filtered =
        between(conv(expanded, weights(filter, shape.filter_weights), shape.filter));
    Tensor last = conv(filtered, weights({shape.x[1], shape.wide, 1, 1}, uniform(-1, 1, 5)));
    if (last.dims() == x.dims()) last = last + x;
    output("y", last, channels_last,
           {.uid = y, .alias = outputs == Outputs::in_place ? std::optional(x) : std::nullopt});
  }

  static constexpr Uid y = 101;
};

void expect_same_bits(const Layers& shape, const std::string& joins = ".++") {
  const InvertedResidual block(shape);
  const InvertedResidual apart(shape, InvertedResidual::Outputs::all);
  const Runtime alone = runtime_of(1);
  const Outcome expected = apart.run(plan_of(apart, alone));
  ASSERT_EQ(joins_of(expected.plan), "...");
  for (const Runtime& runtime :
       {alone, runtime_of(2), runtime_of(2, std::make_shared<StealingPool>(2))}) {
    const Outcome outcome = block.run(plan_of(block, runtime));
    EXPECT_EQ(joins_of(outcome.plan), joins) << outcome.plan;
    EXPECT_EQ(outcome.faults, "");
    EXPECT_TRUE(outcome.contents.at(block.y) == expected.contents.at(block.y)) << outcome.plan;
  }
}

TEST(Pipeline, AgreesWithTheReference) {
  const InvertedResidual block({});
  const Outcome outcome = block.run(plan_of(block, runtime_of(2)));
  ASSERT_EQ(joins_of(outcome.plan), ".++");
  const Numbers expected = block.run_reference()[block.y];
  EXPECT_THAT(outcome[block.y], testing::Pointwise(testing::DoubleNear(1e-4), expected));
}

TEST(Pipeline, KeepsEveryBitWithAnyWindow) {
  expect_same_bits({});
  expect_same_bits({.x = {3, 8, 33, 70}});
  expect_same_bits({.first_taps = 3});
  expect_same_bits({.filter = {.padding = {2, 2}, .groups = 52}, .taps = 5});
  expect_same_bits({.filter = {.dilation = {2, 2}, .padding = {2, 2}, .groups = 52}});
  expect_same_bits({.filter = {.padding = {1, 1}, .groups = 2}});
  expect_same_bits({.filter = {.padding = {0, 1}, .padding_end = {1, 0}, .groups = 52}});
  for (const std::int64_t stride : {2, 4}) {
    expect_same_bits({.x = {1, 8, 91, 150},
                      .filter = {.stride = {stride, stride}, .padding = {1, 1}, .groups = 52}});
  }
}

TEST(Pipeline, TakesStripsThatSeeOnlyPadding) {
  expect_same_bits({.x = {1, 8, 30, 300}, .filter = {.padding = {20, 1}, .groups = 52}});
}

TEST(Pipeline, KeepsEveryBitOfNarrowFloats) { expect_same_bits({.type = bf16}); }

TEST(Pipeline, KeepsAnInfiniteWeightToItsOwnOutputs) {
  expect_same_bits({.filter_weights = [](std::int64_t at) { return at == 9 ? inf : 0.25; }});
}

TEST(Pipeline, DoesNotOverwriteAnInputWhoseLinesOtherStripsRead) {
  const InvertedResidual block({.x = {1, 8, 60, 200}}, InvertedResidual::Outputs::in_place);
  const InvertedResidual apart({.x = {1, 8, 60, 200}}, InvertedResidual::Outputs::all);
  const Runtime runtime = runtime_of(2, std::make_shared<StealingPool>(2));
  const Outcome outcome = block.run(plan_of(block, runtime));
  EXPECT_EQ(joins_of(outcome.plan), ".+.");
  EXPECT_TRUE(outcome[block.y] == apart.run(plan_of(apart, runtime))[block.y]);
}

TEST(Pipeline, NeedsNoMoreWorkspaceForATallerImage) {
  const auto workspace_for = [](std::int64_t height) {
    return plan_of(InvertedResidual({.x = {1, 8, height, 100}}), runtime_of(2)).workspace_bytes();
  };
  EXPECT_LT(workspace_for(4000), 2 * workspace_for(100));
}

TEST(Pipeline, LeavesOutTheExpansionWhereThreadsWouldRepeatManyOfItsLines) {
  EXPECT_EQ(joins_of(plan_of(InvertedResidual({}), runtime_of(15))), "..+");
}

/// Three products of one x, of which the last may add the first's result. Each is worth sharing
/// among threads, even in bytes with the widest vectors.
struct Projections : Trial {
  explicit Projections(std::int64_t rows, Type type = f32, bool last_reads_first = false) {
    const Tensor x = input("x", type == s8 ? u8 : type, {rows, 500}, uniform(0, 9));
    const auto product = [&](std::int64_t columns, std::uint64_t seed) {
      return matmul(x, constant("", type, {500, columns}, uniform(-100, 100, seed)));
    };
    const Tensor first = product(330, 2);
    output("first", first);
    output("second", product(170, 3));
    output("last", last_reads_first ? product(330, 4) + first : product(330, 4));
  }
};

TEST(Siblings, ShareOneLoopAndKeepEveryBit) {
  for (const Type type : {f32, s8}) {
    for (const std::int64_t rows : {16, 101}) {
      const Projections trial(rows, type);
      const Outcome expected = trial.run(plan_of(trial, runtime_of(1)));
      for (const int threads : {2, 7}) {
        const auto pool = std::make_shared<StealingPool>(threads);
        const Plan plan = plan_of(trial, runtime_of(threads, pool));
        pool->loops = 0;
        const Outcome outcome = trial.run(plan);
        EXPECT_EQ(joins_of(plan), ".++");
        EXPECT_EQ(pool->loops, 1);
        EXPECT_EQ(faults_of(outcome, trial.expectations(plan)), "");
        EXPECT_TRUE(outcome.contents == expected.contents);
      }
    }
  }
}

TEST(Siblings, LeaveOutOneThatReadsAnothersResult) {
  const Projections trial(16, f32, /*last_reads_first=*/true);
  const Outcome outcome = trial.run(plan_of(trial, runtime_of(2)));
  EXPECT_EQ(joins_of(outcome.plan), ".+.");
  EXPECT_TRUE(outcome.contents == trial.run(plan_of(trial, runtime_of(1))).contents);
}

TEST(Siblings, AreAtMostFour) {
  Trial trial;
  const Tensor x = trial.input("x", f32, {100, 200}, uniform(-1, 1));
  for (int seed = 0; seed < 6; ++seed) {
    trial.output("", matmul(x, trial.constant("", f32, {200, 100}, uniform(-1, 1, seed))));
  }
  EXPECT_EQ(joins_of(plan_of(trial, runtime_of(2))), ".+++.+");
}

TEST(Siblings, DivideTheirLoopsTimeInAProfile) {
  const Projections trial(101);
  const Plan plan = plan_of(trial, runtime_of(2, std::make_shared<StealingPool>(2)));
  std::vector<std::vector<float>> arrays;
  std::vector<Binding> bindings;
  for (const std::vector<PlanPort>& ports : {plan.inputs(), plan.outputs()}) {
    for (const PlanPort& port : ports) {
      bindings.push_back({port.uid, arrays.emplace_back(port.spec.elements()).data()});
    }
  }
  const std::vector<double> seconds = plan.profile(bindings).seconds;
  ASSERT_EQ(seconds.size(), 3U);
  EXPECT_DOUBLE_EQ(seconds[0] + seconds[1] + seconds[2], 1);
  EXPECT_FALSE(seconds[0] == seconds[1] && seconds[1] == seconds[2]);  // They were measured.
}

TEST(GatedProducts, ShareALoopOnlyIfEachElementReadsItsOwnGate) {
  for (const bool reads_one : {false, true}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {2, 512}, uniform(-1, 1));
    const auto product = [&](int seed) {
      const Tensor w = trial.constant("", u4, {512, 1000}, uniform(0, 15, seed));
      const Tensor scales = trial.constant("", f32, {16, 1000}, uniform(-0.1, 0.1, seed));
      return matmul(x, dequantize(w, {scales}), {.byte_activations = true});
    };
    const Tensor gate = pointwise({Function::swish}, {product(1)});
    const Tensor y = trial.output("y", product(2) * (reads_one ? slice(gate, 1, 999, 1000) : gate));
    const Outcome expected = trial.run(plan_of(trial, runtime_of(1)));
    const Outcome outcome =
        trial.run(plan_of(trial, runtime_of(3, std::make_shared<StealingPool>(3))));
    EXPECT_EQ(joins_of(outcome.plan), reads_one ? ".." : ".+") << outcome.plan;
    EXPECT_EQ(outcome.faults, "");
    EXPECT_TRUE(outcome.contents.at(y) == expected.contents.at(y));
  }
}

}  // namespace
}  // namespace keirin::test
