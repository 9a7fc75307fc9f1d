// Plans of many steps: their memory, and how they are shown.
#include <random>
#include <sstream>

#include "tests/support/devices.hpp"
#include "tests/support/engines.hpp"

namespace keirin::test {
namespace {

std::string printed(const auto& value) { return (std::ostringstream() << value).str(); }

/// A network of matmuls on rows of features, which keeps its own account of what is alive.
class Network {
 public:
  /// A step that reads `x` and perhaps a residual, and gives a value of this width.
  int layer(int x, std::int64_t width, std::optional<int> residual = {}) {
    const Tensor y = matmul(read(x), graph_.input("", f32, {width_of(x), width}));
    return add(residual ? y + read(*residual) : y);
  }
  int join(int a, int b) { return add(concat({read(a), read(b)}, 1)); }
  std::int64_t width_of(int value) const { return values_[value].tensor.dims()[1]; }

  /// The workspace of a plan whose kernels need none, over the largest live set.
  double excess(int last) {
    graph_.output("y", values_[layer(last, 1)].tensor);
    std::int64_t largest = 0;
    for (int step = 1; step < std::ssize(values_); ++step) {
      std::int64_t live = 0;
      for (int value = 1; value <= step; ++value) {
        if (values_[value].last_read >= step) live += rows * width_of(value) * 4;
      }
      largest = std::max(largest, live);
    }
    static const Runtime runtime = runtime_with({stand_in("test.matmul", {OpKind::matmul})});
    return static_cast<double>(runtime.plan(graph_).workspace_bytes()) / largest;
  }

 private:
  static constexpr std::int64_t rows = 1024;

  struct Entry {
    Tensor tensor;
    int last_read = 0;
  };

  Tensor read(int value) {
    values_[value].last_read = static_cast<int>(values_.size());
    return values_[value].tensor;
  }
  int add(const Tensor& tensor) {
    values_.push_back({tensor});
    return static_cast<int>(values_.size()) - 1;
  }

  Graph graph_;
  std::vector<Entry> values_ = {{graph_.input("x", f32, {rows, 8})}};  ///< Step i gives value i.
};

constexpr double most_excess = 1.2;

TEST(Workspace, OfAResidualNetworkIsNearTheLargestLiveSet) {
  Network network;
  int x = network.layer(network.layer(0, 256), 64);
  for (const std::int64_t width : {256, 128, 64, 32}) {
    for (int block = 0; block < 3; ++block) {
      const int inner = network.layer(network.layer(x, width / (block == 0 ? 2 : 4)), width / 4);
      x = network.layer(inner, width, block == 0 ? network.layer(x, width) : x);
    }
  }
  EXPECT_LE(network.excess(x), most_excess);
}

TEST(Workspace, OfAUNetIsNearTheLargestLiveSet) {
  Network network;
  std::vector<int> skips;
  int x = 0;
  for (const std::int64_t width : {256, 128, 64, 32}) {
    skips.push_back(network.layer(network.layer(x, width), width));
    x = network.layer(skips.back(), width / 4);
  }
  for (; !skips.empty(); skips.pop_back()) {
    const std::int64_t width = network.width_of(skips.back());
    x = network.join(skips.back(), network.layer(x, width));
    x = network.layer(network.layer(x, width), width);
  }
  EXPECT_LE(network.excess(x), most_excess);
}

TEST(Workspace, OfADenseNetworkIsNearTheLargestLiveSet) {
  Network network;
  int x = 0;
  for (const std::int64_t growth : {32, 16, 8}) {
    x = network.layer(x, 2 * growth);
    for (int depth = 0; depth < 6; ++depth) {
      x = network.join(x, network.layer(network.layer(x, 4 * growth), growth));
    }
  }
  EXPECT_LE(network.excess(x), most_excess);
}

TEST(Workspace, OfATransformerIsNearTheLargestLiveSet) {
  Network network;
  int x = network.layer(0, 48);
  for (int block = 0; block < 6; ++block) {
    const int normed = network.layer(x, 48);
    const int query = network.layer(normed, 48);
    const int key = network.layer(normed, 48);
    const int value = network.layer(normed, 48);
    x = network.layer(network.layer(network.layer(query, 48, key), 48, value), 48, x);
    x = network.layer(network.layer(network.layer(x, 48), 192), 48, x);
  }
  EXPECT_LE(network.excess(x), most_excess);
}

TEST(Workspace, OfRandomNetworksIsNearTheLargestLiveSet) {
  std::minstd_rand random(1);
  for (int index = 0; index < 100; ++index) {
    Network network;
    int x = network.layer(0, 16);
    for (int step = 0; step < 10 + index; ++step) {
      const int earlier = x - static_cast<int>(random() % std::min(x, 1 + index % 20));
      x = random() % 3 == 0 ? network.layer(x, network.width_of(earlier), earlier)
                            : network.layer(x, 1 + static_cast<int>(random() % 64));
    }
    const double excess = network.excess(x);
    EXPECT_GE(excess, 1) << "network " << index;
    EXPECT_LE(excess, most_excess) << "network " << index;
  }
}

/// The host, with an account of what is allocated on it.
class Metered final : public DisguisedCpu {
 public:
  std::shared_ptr<void> allocate(std::size_t bytes) override {
    peak = std::max(peak, held_bytes() + bytes);
    ++allocations;
    return DisguisedCpu::allocate(bytes);
  }

  std::size_t peak = 0;
  int allocations = 0;
};

TEST(Folding, RunsEachFoldOnceAndFreesItAfterItsLastReader) {
  constexpr int links = 50;
  const std::vector<float> ones(1024, 1);
  Graph graph;
  Tensor link = graph.constant("w", f32, {1024}, ones.data());
  Tensor sum = graph.input("x", f32, {1});
  for (int count = 0; count < links; ++count) {
    link = softmax(link);
    sum = sum + reduce(link, {ReduceMode::sum, {0}});
  }
  const Tensor y = graph.output("y", sum);
  const auto device = std::make_shared<Metered>();
  const Runtime runtime =
      runtime_with({stand_in("test.any", {OpKind::softmax, OpKind::reduce})}, {.device = device});
  const Plan plan = runtime.plan(graph);
  EXPECT_EQ(device->allocations, 2 * links);
  EXPECT_LT(device->peak, 3 * ones.size() * sizeof(float));
  EXPECT_EQ(device->held_bytes(), links * sizeof(float));
  EXPECT_EQ(plan.spec(y).dims, Dims{1});
}

/// A convolution with weights to fold, then a matmul over its pixels.
Graph image_model(const Constant& weights, std::int64_t batch, std::int64_t width) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {batch, 8, 4, width}, channels_last);
  const Tensor w = linear(graph.constant("w", f32, {32, 8, 3, 3}, weights), 2);
  const Tensor features = transpose(relu(conv(x, w, {.stride = {2, 2}})), {0, 2, 3, 1});
  graph.output("y", matmul(features, graph.constant("head", f32, {32, 64}, weights)));
  return graph;
}

TEST(NewShapes, ShareTheWeightsOfALivingPlanAndLeaveNothingBehind) {
  const std::vector<float> values(32 * 8 * 9, 1);
  const Constant weights = Constant::copy(values.data(), values.size() * sizeof(float));
  constexpr std::size_t cache_bytes = 200'000;
  const auto device = std::make_shared<Metered>();
  const Runtime runtime({.device = device, .threads = 1, .cache_bytes = cache_bytes});
  const Plan first = runtime.plan(image_model(weights, 1, 33));
  const std::size_t packed = runtime.cache_statistics().packed_bytes;
  const int allocations = device->allocations;
  EXPECT_GE(packed, weights.bytes());
  for (int shape = 0; shape < 2000; ++shape) {
    const Plan next = runtime.plan(image_model(weights, 1 + shape % 40, 34 + shape / 40));
    ASSERT_EQ(runtime.cache_statistics().packed_bytes, packed) << next;
    ASSERT_LE(runtime.cache_statistics().bytes, cache_bytes);
  }
  EXPECT_EQ(device->allocations, allocations);
}

TEST(LargeGraphs, AreNoDeeperOnTheStackThanSmallOnes) {
  constexpr int steps = 20'000;
  const std::vector<float> zeros(2);
  Graph graph;
  Tensor folded = graph.constant("w", f32, {1, 2}, zeros.data());
  const Tensor x = graph.input("x", f32, {1, 2});
  Tensor value = x;
  for (int step = 0; step < steps; ++step) {
    folded = linear(folded, 1, 1);
    value = transpose(transpose(value, {1, 0}) + transpose(x, {1, 0}), {1, 0});
  }
  const Tensor y = graph.output("y", value + folded);
  const std::array<float, 2> input = {1, 2};
  std::array<float, 2> output{};
  shared_runtime().plan(graph).run({{x, input.data()}, {y, output.data()}});
  EXPECT_THAT(output, ElementsAre(2 * steps + 1, 3 * steps + 2));
}

class Showing : public testing::Test {
 protected:
  Showing() {
    Tensor value = graph.input("x", f32, {1, 2, 3}, row_major, {.uid = x_uid});
    for (int step = 0; step < 4; ++step) value = relu(pool(value, {.window = {1}}));
    graph.output("y", softmax(value), row_major, {.uid = y_uid});
  }

  Graph graph;
  const Runtime runtime = runtime_with({stand_in("test.any", {OpKind::pool, OpKind::softmax})});
  std::array<float, 6> x{};
  std::array<float, 6> y{};
};

TEST_F(Showing, APlanAndAnExplanationHaveALineForEachStep) {
  const char* const line =
      "\n +4  f32 1x2x3 row-major  f32 1x2x3 row-major  test.any +max pool 1, then relu\n";
  EXPECT_THAT(printed(runtime.plan(graph)), ContainsRegex(line));
  const std::string explanation = printed(runtime.explain(graph));
  EXPECT_THAT(explanation, ContainsRegex(line));
  EXPECT_THAT(explanation, HasSubstr("steps 1, 2, 3, 4 of 5: max pool 1, then relu\n"));
  EXPECT_THAT(explanation, HasSubstr("step 5 of 5: softmax\n"));
}

TEST_F(Showing, AProfileRunsThePlanAndTimesEachStep) {
  const Plan plan = runtime.plan(graph);
  const std::vector<Binding> bindings = {{x_uid, x.data()}, {y_uid, y.data()}};
  const Profile profile = plan.profile(bindings);
  EXPECT_THAT(y, Each(testing::FloatEq(1.0F / 3)));
  EXPECT_THAT(profile.seconds, AllOf(SizeIs(5), Each(testing::Gt(0))));
  EXPECT_REFUSED("is not bound", plan.profile(std::span(bindings).first(1)));
}

TEST_F(Showing, AProfileHasSharesTotalsAndATrace) {
  const Plan plan = runtime.plan(graph);
  const Profile profile{{plan.steps().begin(), plan.steps().end()}, {0.25, 0.25, 0.25, 0.75, 0.5}};
  EXPECT_THAT(printed(profile), ContainsRegex("4  750.000 ms +37.5%"));
  EXPECT_THAT(printed(profile), ContainsRegex("pool +1500.000 ms +75.0% +4\n +softmax"));
  EXPECT_THAT(profile.chrome_trace(), HasSubstr(R"("candidate":"test.any")"));
  EXPECT_THAT(
      profile.chrome_trace(),
      HasSubstr(R"("dur":500000.0,"name":"softmax","ph":"X","pid":0,"tid":0,"ts":1500000.0)"));
}

}  // namespace
}  // namespace keirin::test
