// Past the limits of docs/limits.md comes a refusal that takes little memory and time.
#include <fmt/format.h>

#include "tests/cli/invoke.hpp"
#include "tests/process/child.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/engines.hpp"

namespace keirin::test {
namespace {

constexpr std::int64_t largest_attribute = (std::int64_t{1} << 31) - 1;

std::string repeated(const std::string& text, int count) {
  std::string whole;
  while (count-- > 0) whole += text;
  return whole;
}

TEST(GraphLimits, RefuseATensorOrAWindowThatIsTooLarge) {
  EXPECT_TRUE(under_caps(16 * mebibyte, [] {
    constexpr std::int64_t side = 1 << 28;
    Graph graph;
    EXPECT_REFUSED("at most 8 dimensions", graph.input("x", f32, {1, 1, 1, 1, 1, 1, 1, 1, 1}));
    EXPECT_REFUSED("2^56", graph.input("x", f32, {side, side + 1}));
    EXPECT_REFUSED("2^56", graph.input("x", f32, {side, side, side, side}));
    EXPECT_REFUSED("2^56", graph.input("x", f32, {2}, strided({side * side})));
    const Tensor x = graph.input("x", f32, {1, 1, side, side});
    EXPECT_REFUSED("2^56", concat({x, x}, 0));
    EXPECT_REFUSED("taps", pool(x, {.window = {side, 8}}));
    EXPECT_REFUSED("stride", pool(x, {.window = {1, 1}, .stride = {1, largest_attribute + 1}}));
  }));
}

TEST(GraphLimits, RefuseTheTensorAfterAMillion) {
  EXPECT_TRUE(under_caps(1024 * mebibyte, [] {
    Graph graph;
    for (int count = 1; count < 1'000'000; ++count) graph.input("", f32, {});
    const Tensor last = graph.input("last", f32, {});
    EXPECT_REFUSED("relu: a graph has at most 1000000 tensors", relu(last));
  }));
}

class FileLimits : public cli::WithFiles {
 protected:
  static void expect_refusal(const std::string& message, const std::string& command,
                             const cli::Words& last) {
    EXPECT_TRUE(under_caps(512 * mebibyte, [&] {
      const cli::Invocation run = cli::invoke(command, last);
      EXPECT_THAT(run.errors.substr(0, 1000), HasSubstr(message));
      EXPECT_EQ(run.exit, 1);
    })) << message;
  }
};

TEST_F(FileLimits, RefuseABatchFileThatIsEndlessOrExpandsTooFar) {
  const auto expect = [](const std::string& message, const std::string& file) {
    expect_refusal(message, "bench --mode=L --softmax", {file});
  };
  expect("more than 33554432 bytes", "--batch=/dev/zero");
  expect("long:2: a token has more than 65536", batch("long", "2x3\n" + repeated("1", 70'000)));
  expect("a token has more than 65536", batch("glued", repeated("--axis=0,\\\n", 10'000)));
  // Each file includes the next ten times.
  const auto bomb = [&](const std::string& leaf) {
    std::string option = batch("0", leaf);
    for (int level = 1; level < 20; ++level) {
      option += '\n';
      option = batch(std::to_string(level), repeated(option, 10));
    }
    return option;
  };
  expect("more than 1000000 tokens", bomb(repeated("2x3 ", 1000)));
  expect("bytes in all", bomb(repeated("#", 100'000)));
  const std::string list = "0" + repeated(",1", 999);
  expect("more than 10000000 problems",
         batch("lists", fmt::format("--mb={0} --axis={0} --inplace={0} 2x3", list)));
}

TEST_F(FileLimits, LeaveRoomForEachOfManyProblemsToHaveOptionsOfItsOwn) {
  const std::string file = batch("many", "--summary=impl" + repeated("+impl", 10'000) +
                                             repeated(" --axis=0 2x3", 50'000) + " 2x");
  expect_refusal("\"\" is not an integer", "bench --softmax", {file});
}

TEST_F(FileLimits, RefuseAnImportThatIsEndlessOrNestedTooDeep) {
  batch("deep", "{\"format\": " + repeated("[", 1'000'000) + repeated("]", 1'000'001));
  const std::string store = "--store=" + path("store");
  expect_refusal("more than 67108864 bytes", "store import", {store, "/dev/zero"});
  expect_refusal("nests more than 16 deep", "store import", {store, path("deep")});
}

/// One operation, a few of whose sizes and attributes are as large as they may be.
Graph extreme_graph(Dice& dice) {
  const auto size = [&]() -> std::int64_t {
    if (!dice.one_in(4)) return dice.between(1, 3);
    return dice.pick<std::int64_t>({16, 1000, 65537, 1 << 18, largest_attribute});
  };
  const int axes = dice.between(1, 3);
  const auto space = [&](Dims dims = {}) {
    for (int axis = 0; axis < axes; ++axis) dims.push_back(size());
    return dims;
  };
  Graph graph;
  const Layout layout = dice.pick({row_major, channels_last});
  const Type type = dice.pick({f32, f32, f32, s8});
  const auto input = [&](const Dims& dims) { return graph.input("", type, dims, layout); };
  const auto maybe = [&] { return dice.one_in(2) ? space() : Dims(); };
  const ConvOptions options{maybe(), maybe(), maybe(), maybe(), dice.one_in(2) ? 1 : size()};
  const PoolOptions pooling{dice.up_to(PoolMode::average_window),
                            space(),
                            options.stride,
                            options.dilation,
                            options.padding,
                            options.padding_end};
  const std::int64_t channels = size();
  const Tensor x = input(space({size(), channels * options.groups}));
  const Dims w = space({channels * options.groups, channels});
  const Dims x_space = x.dims().from(2);
  const ResampleMode mode = dice.up_to(ResampleMode::linear);
  const std::vector<std::function<Tensor()>> operations = {
      [&] { return conv(x, input(w), options); },
      [&] { return conv_transposed(x, input(w), options); },
      [&] { return conv_weight_gradient(x, input(conv(x, input(w), options).dims()), w, options); },
      [&] { return pool(x, pooling); },
      [&] {
        const OptionalTensor indices = pooling.mode == PoolMode::max
                                           ? max_pool_with_indices(x, pooling).indices
                                           : OptionalTensor();
        return pool_gradient(input(pool(x, pooling).dims()), x_space, pooling, indices);
      },
      [&] { return resample(x, space(), mode); },
      [&] { return resample_gradient(x, space(), mode); },
      [&] { return matmul(x, input({x_space.back(), size()})); },
      [&] { return softmax(x, {dice.between(0, axes + 1)}); },
      [&] { return group_norm(x, options.groups); },
      [&] { return reduce(x, {ReduceMode::sum, {dice.between(0, axes + 1)}}); },
      [&] { return pad(x, {.before = space({0, 0}), .mode = dice.up_to(PadMode::wrap)}); },
      [&] { return attention(x, x, x).y; }};
  graph.output("", operations[dice.bits() % operations.size()](), layout);
  return graph;
}

TEST(ExtremeGraphs, AreRefusedOrPlannedInLittleMemory) {
  for (const std::uint64_t seed : seeds(200)) {
    Dice dice(seed);
    std::optional<Graph> graph;
    try {
      graph = extreme_graph(dice);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
      continue;
    }
    const Runtime& runtime = shared_runtime(2);
    ASSERT_TRUE(under_caps(512 * mebibyte, [&] { runtime.explain(*graph); })) << "seed " << seed;
  }
}

TEST(ExtremeGraphs, WithHugeStridesOrDilationsInAGradientArePlannedInLittleTime) {
  const auto plan = [](const std::function<Tensor(Graph&)>& operation) {
    Graph graph;
    graph.output("y", operation(graph));
    return shared_runtime().plan(graph);
  };
  EXPECT_TRUE(under_caps(256 * mebibyte, [&] {
    const auto transposed = [&](std::int64_t stride) {
      return plan([&](Graph& graph) {
        const Tensor x = graph.input("x", f32, {1, 1, 2, 2});
        return conv_transposed(x, x, {.stride = {stride, stride}});
      });
    };
    EXPECT_FALSE(transposed(128).uses_reference());
    EXPECT_TRUE(transposed(4000).uses_reference());
    const Plan pooling = plan([](Graph& graph) {
      constexpr std::int64_t half = 1 << 18;
      return pool_gradient(graph.input("dy", f32, {1, 1, half}), {2 * half},
                           {PoolMode::average, {2}, {1}, {half}});
    });
    EXPECT_FALSE(pooling.uses_reference());
  }));
}

}  // namespace
}  // namespace keirin::test
