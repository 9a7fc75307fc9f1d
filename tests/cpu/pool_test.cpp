// Pooling and resampling, which share their kernel.
#include <cmath>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

void expect_near(const Trial& trial, const Tensor& output, const Numbers& expected) {
  EXPECT_GT(expect_values(trial, output, expected, 1e-6), 1) << "only the reference ran";
}

using CpuPool = WithTrial;

TEST_F(CpuPool, GivesMinusInfinityAndTheFirstTapForAWindowOfIt) {
  const Tensor x = trial.input("x", f32, {1, 1, 2, 2}, all_equal(-inf));
  const PoolResult pooled = max_pool_with_indices(x, {.window = {2, 2}});
  const Tensor y = trial.output("y", pooled.y);
  const Tensor indices = trial.output("indices", pooled.indices);
  expect_near(trial, y, {-inf});
  expect_near(trial, indices, {0});
}

TEST_F(CpuPool, PropagatesNanFromEveryTapOfALongWindow) {
  for (const Type type : {f32, bf16}) {
    // Channel c has its NaN at tap c.
    Trial trial;
    const auto values = [](std::int64_t at) { return at / 30 == at % 30 ? nan : at % 7; };
    const Tensor x = trial.input("x", type, {1, 30, 5, 6}, values, channels_last);
    const Tensor y = trial.output("y", pool(x, {.window = {5, 6}}));
    expect_values(trial, y, Numbers(y.dims().product(), nan));
  }
}

TEST_F(CpuPool, IndexesTheFirstOfEqualMaximaInRowMajorOrder) {
  const Tensor x =
      trial.input("x", f32, {1, 2, 2, 3}, listed({0, 1, 7, 7, 2, 7, 9, 1, 1, 1, nan, nan}));
  const PoolResult pooled = max_pool_with_indices(x, {.window = {2, 3}});
  trial.output("y", pooled.y);
  expect_near(trial, trial.output("indices", pooled.indices), {2, 4});
}

TEST_F(CpuPool, DividesTheOverhangOfCeilModeAsTheModeSays) {
  for (const auto& [mode, last] : {std::pair{PoolMode::average, 5.0},
                                   {PoolMode::average_padded, 5.0},
                                   {PoolMode::average_window, 2.5}}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {1, 1, 5}, listed({1, 2, 3, 4, 5}));
    const Tensor y = trial.output("y", pool(x, {.mode = mode, .window = {2}, .ceil_mode = true}));
    expect_near(trial, y, {1.5, 3.5, last});
  }
}

TEST_F(CpuPool, GivesTheLowestValueAndNoIndexWhenEveryTapMissesTheInput) {
  for (const auto& [taps, no_index] : {std::pair{2, 255.0}, {256, -1.0}}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {1, 1, 1, taps}, all_equal(1));
    const PoolResult pooled =
        max_pool_with_indices(x, {.window = {2, taps}, .dilation = {2, 1}, .padding = {1, 0}});
    const Tensor y = trial.output("y", pooled.y);
    const Tensor indices = trial.output("indices", pooled.indices);
    expect_near(trial, y, {lowest_of(f32)});
    expect_near(trial, indices, {no_index});
  }
}

TEST_F(CpuPool, KeepsEveryBitOfWideIntegers) {
  for (const Layout& layout : {channels_first, channels_last}) {
    Trial trial;
    const Tensor x = trial.input("x", s32, {1, 2, 2},
                                 listed({16777217, 16777216, -16777219, -16777217}), layout);
    expect_near(trial, trial.output("y", pool(x, {.window = {2}})), {16777217, -16777217});
  }
}

TEST_F(CpuPool, SendsEachGradientToItsIndexAndAddsUpOverlaps) {
  const Tensor dy = trial.input("dy", f32, {1, 1, 3}, listed({1, 10, 100}));
  const Tensor indices = trial.input("indices", u8, {1, 1, 3}, listed({2, 0, 255}));
  const Tensor dx = pool_gradient(dy, {8}, {.window = {3}, .stride = {2}}, indices);
  expect_near(trial, trial.output("dx", dx), {0, 0, 11, 0, 0, 0, 0, 0});
}

TEST_F(CpuPool, RoundsEveryAverageOfBytesToNearestEven) {
  // The window's other taps are padding, and channel c has the sum c.
  constexpr int taps = 9;
  constexpr int sums = taps * 255 + 1;
  for (const int window : {9, 10, 14, 82, 1001}) {
    Trial trial;
    const Tensor x = trial.input(
        "x", u8, {1, sums, taps},
        [](std::int64_t at) {
          return std::clamp<std::int64_t>(at / taps - at % taps * 255, 0, 255);
        },
        channels_last);
    const Tensor mean = pool(x, {.mode = PoolMode::average_padded,
                                 .window = {window},
                                 .padding = {0},
                                 .padding_end = {window - taps}});
    const Tensor y = trial.output("y", convert(mean, u8));
    std::vector<double> expected(sums);
    for (int sum = 0; sum < sums; ++sum) expected[sum] = std::nearbyint(1.0 * sum / window);
    SCOPED_TRACE(window);
    expect_values(trial, y, expected);
  }
}

TEST_F(CpuPool, SpreadsTheGradientOfAnAverageOverItsTaps) {
  const Tensor dy = trial.input("dy", f32, {1, 1, 3}, listed({2, 30, 400}));
  const Tensor dx = pool_gradient(
      dy, {3}, {.mode = PoolMode::average, .window = {3}, .stride = {1}, .padding = {1}});
  expect_near(trial, trial.output("dx", dx), {11, 211, 210});
}

TEST_F(CpuPool, KeepsChannelsApartWhereARunOfPixelsSharesVectors) {
  for (const std::int64_t channels : {1, 3, 21}) {
    for (const PoolMode mode : {PoolMode::max, PoolMode::average}) {
      for (const auto& [type, taps] : {std::pair{f32, 3}, {f32, 11}, {u8, 3}, {bf16, 5}}) {
        Trial trial;
        const Tensor x =
            trial.input("x", type, {2, channels, 13, 50}, uniform(0, 99), channels_last);
        trial.output("y", pool(x, {.mode = mode, .window = {3, taps}, .padding = {1, taps / 2}}));
        EXPECT_EQ(trial.faults_of_every_candidate(3), "") << channels << " channels";
      }
    }
  }
}

/// Mostly small whole numbers, with a rare NaN or infinity that must reach only its own windows.
double with_rare_specials(std::int64_t at) {
  if (at % 1013 == 500) return at % 2 == 0 ? nan : inf;
  return static_cast<double>(at * 7919 % 199) - 99;
}

TEST_F(CpuPool, SharesTheTapsOfWideWindows) {
  for (const std::int64_t channels : {37, 179}) {
    for (const auto& [taps, stride] : {std::pair{9, 1}, {14, 1}, {17, 2}, {40, 1}}) {
      for (const auto& [mode, type] :
           {std::pair{PoolMode::max, f32}, {PoolMode::max, s8}, {PoolMode::average, f32}}) {
        Trial trial;
        const Tensor x =
            trial.input("x", type, {1, channels, 19, 23}, with_rare_specials, channels_last);
        trial.output("y", pool(x, {.mode = mode,
                                   .window = {taps, taps},
                                   .stride = {stride, stride},
                                   .padding = {taps / 2, taps - 1}}));
        EXPECT_EQ(trial.faults_of_every_candidate(3), "") << taps << " taps of " << name_of(type);
      }
    }
  }
}

TEST_F(CpuPool, PicksTapsAlongTheRowsOfPlanes) {
  for (const std::int64_t width : {7, 33, 150}) {
    for (const auto& [taps, stride] : {std::pair{2, 2}, {3, 1}, {3, 2}, {3, 7}, {6, 1}, {45, 20}}) {
      for (const PoolMode mode : {PoolMode::max, PoolMode::average}) {
        Trial trial;
        const Tensor x = trial.input("x", f32, {2, 5, 9, width}, with_rare_specials);
        trial.output("y", pool(x, {.mode = mode,
                                   .window = {3, taps},
                                   .stride = {2, stride},
                                   .padding = {1, taps / 2}}));
        EXPECT_EQ(trial.faults_of_every_candidate(3), "") << taps << " taps in " << width;
      }
    }
  }
}

TEST_F(CpuPool, StepsThroughRowsWhoseWindowsAreAlike) {
  for (const int stride : {1, 2, 3}) {
    for (const int taps : {2, 3}) {
      Trial trial;
      const Tensor x = trial.input("x", f32, {2, 11, 23, 6}, uniform(-9, 9), channels_last);
      PoolOptions options = {.window = {taps, 2}, .stride = {stride, 2}, .padding = {1, 0}};
      const PoolResult largest = max_pool_with_indices(x, options);
      trial.output("largest", largest.y);
      trial.output("indices", largest.indices);
      options.mode = PoolMode::average;
      trial.output("mean", pool(x, options));
      const Plan plan = Runtime({.threads = 2, .store = ""}).plan(trial.graph);
      EXPECT_EQ(faults_of(trial.run(plan), trial.expectations(plan)), "") << taps << ", " << stride;
    }
  }
}

TEST_F(CpuPool, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const auto& [layout, taps] : {std::pair{channels_first, 3},
                                     {channels_first, 5},
                                     {channels_last, 5},
                                     {channels_last, 15}}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {1, 37, 30, 41}, uniform(-1, 1), layout);
    const PoolOptions options = {
        .mode = PoolMode::average, .window = {taps, taps + 1}, .stride = {1, 2}, .padding = {2, 3}};
    const Tensor y = trial.output("y", pool(x, options));
    const Outcome alone = trial.run(trial.plan(1));
    EXPECT_EQ(faults_of(alone, trial.expectations(alone.plan)), "");
    for (const int threads : {3, 7, 64}) {
      EXPECT_EQ(trial.run(trial.plan(threads))[y], alone[y]) << threads;
    }
  }
}

TEST_F(CpuPool, GivesTheSameNanOnAnyNumberOfThreads) {
  const auto values = [](std::int64_t at) { return at % 8 < 4 ? nan : -nan; };
  const Tensor x = trial.input("x", f32, {1, 1, 100000}, values);
  const Tensor y =
      trial.output("y", pool(x, {.window = {3}, .stride = {1}, .dilation = {4}, .padding = {4}}));
  const auto signs_on = [&](int threads) {
    std::vector<bool> signs;
    for (const Outcome& outcome : trial.run_every_candidate(threads)) {
      if (outcome.tag.find("gather") == std::string::npos) continue;
      for (const double value : outcome[y]) signs.push_back(std::signbit(value));
    }
    return signs;
  };
  const std::vector<bool> alone = signs_on(1);
  ASSERT_FALSE(alone.empty());
  for (const int threads : {2, 7}) EXPECT_TRUE(signs_on(threads) == alone) << threads;
}

TEST_F(CpuPool, NeedsNoMoreWorkspaceForALargerImage) {
  for (const Layout& layout : {channels_first, channels_last}) {
    Graph graph;
    const Tensor x = graph.input("x", f32, {4, 64, 3000, 3000}, layout);
    graph.output("y", pool(x, {.window = {3, 3}, .stride = {2, 2}}));
    EXPECT_LT(shared_runtime().plan(graph).workspace_bytes(), 4 << 20);
  }
}

using CpuResample = WithTrial;

TEST_F(CpuResample, InterpolatesBetweenHalfPixelCentres) {
  const Tensor x = trial.input("x", f32, {1, 1, 2, 2}, listed({0, 4, 16, 20}));
  const Tensor y = trial.output("y", resample(x, {3, 4}, ResampleMode::linear));
  expect_near(trial, y, {0, 1, 3, 4, 8, 9, 11, 12, 16, 17, 19, 20});
}

TEST_F(CpuResample, TakesTheLaterInputWhenTwoAreNearest) {
  const Tensor x = trial.input("x", f32, {1, 1, 4}, listed({inf, 2, nan, 4}));
  expect_near(trial, trial.output("y", resample(x, {2}, ResampleMode::nearest)), {2, 4});
}

TEST_F(CpuResample, ScattersTheGradientWithTheSameWeights) {
  const Tensor dy = trial.input("dy", f32, {1, 1, 4}, listed({1, 4, 40, 100}));
  const Tensor dx = trial.output("dx", resample_gradient(dy, {2}, ResampleMode::linear));
  expect_near(trial, dx, {1 + 3 + 10, 1 + 30 + 100});
}

TEST_F(CpuResample, GivesNoGradientToInputsThatWereSkipped) {
  const Tensor dy = trial.input("dy", f32, {1, 1, 2}, listed({5, 7}));
  const Tensor dx = trial.output("dx", resample_gradient(dy, {6}, ResampleMode::nearest));
  expect_near(trial, dx, {0, 5, 0, 0, 7, 0});
}

}  // namespace
}  // namespace keirin::test
