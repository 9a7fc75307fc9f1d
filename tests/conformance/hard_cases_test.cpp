// Inputs that have broken other libraries, on every candidate and every instruction set.
#include <cmath>
#include <limits>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

void expect_all_equal(const Trial& trial, const Tensor& output, double value,
                      double tolerance = 0) {
  expect_values(trial, output, std::vector(output.dims().product(), value), tolerance);
}

// Pooling ---------------------------------------------------------------------------------------

using Pooling = WithTrial;

TEST_F(Pooling, ASecondLayoutInOneProcessGetsItsOwnPlan) {
  for (const Layout& layout : {channels_first, channels_last}) {
    Trial trial;
    const auto dy = trial.input("dy", f32, {4, 32, 1, 1}, uniform(1, 2), layout);
    const auto indices = trial.input("indices", s32, {4, 32, 1, 1}, uniform(0, 1023), layout);
    trial.output("dx", pool_gradient(dy, {32, 32}, {.window = {32, 32}}, indices), layout);
    EXPECT_EQ(trial.faults_of_every_candidate(), "");
  }
}

TEST_F(Pooling, TheMaximumOfMinusInfinitiesIsMinusInfinityAndItsGradientStaysInBounds) {
  const auto x = trial.input("x", f32, {1, 1, 2, 2}, all_equal(-inf));
  const auto y = trial.output("y", pool(x, {.window = {2, 2}}));
  expect_values(trial, y, {-inf});
  const auto dx = trial.output("dx", trial.graph.gradients({{y}}, {x})[0]);
  expect_values(trial, dx, {1, 0, 0, 0});
}

TEST_F(Pooling, ANaNAnywhereInTheWindowIsTheMaximum) {
  for (int position = 0; position < 4; ++position) {
    std::vector<double> values = {1, -inf, inf, 2};
    values[position] = nan;
    Trial trial;
    const auto x = trial.input("x", f32, {1, 1, 2, 2}, listed(values));
    expect_values(trial, trial.output("y", pool(x, {.window = {2, 2}})), {nan});
  }
}

TEST_F(Pooling, CeilModeDividesByTheDeclaredPaddingOrByTheWholeWindow) {
  for (const auto& [mode, last] :
       {std::pair(PoolMode::average_padded, 5.0), {PoolMode::average_window, 2.5}}) {
    Trial trial;
    const auto x = trial.input("x", f32, {1, 1, 5}, listed({1, 2, 3, 4, 5}));
    const auto y = trial.output("y", pool(x, {.mode = mode, .window = {2}, .ceil_mode = true}));
    expect_values(trial, y, {1.5, 3.5, last});
  }
}

TEST_F(Pooling, AWindowWhoseTapsAllMissTheInputGivesTheLowestFiniteValue) {
  const auto x = trial.input("x", f32, {1, 1, 1, 224}, uniform(-1, 1));
  const auto y = trial.output("y", pool(x, {.window = {3, 3},
                                            .stride = {6, 6},
                                            .dilation = {2, 2},
                                            .padding = {1, 1},
                                            .padding_end = {3, 2}}));
  expect_values(trial, y, std::vector<double>(38, std::numeric_limits<float>::lowest()));
}

TEST_F(Pooling, AChangeOfLayoutCostsAtMostOneCopy) {
  const auto x = trial.input("x", f32, {1, 64, 112, 112}, uniform(-1, 1), channels_last);
  trial.output("y", pool(x, {.window = {3, 3}, .stride = {2, 2}, .padding = {1, 1}}),
               channels_first);
  const Plan plan = trial.plan(2);
  EXPECT_FALSE(plan.uses_reference());
  EXPECT_LE(plan.steps().size(), 2U);
  EXPECT_LT(plan.workspace_bytes(), plan.spec(x).bytes());
  EXPECT_EQ(trial.faults_of_every_candidate(), "");
}

// Convolution -----------------------------------------------------------------------------------

using Convolution = WithTrial;

TEST_F(Convolution, OutputsThatSeeOnlyPaddingEqualTheBias) {
  const auto x = trial.input("x", f32, {100, 64, 1, 1}, uniform(1, 2), channels_last);
  const auto w = trial.constant("w", f32, {1, 64, 125, 1}, uniform(1, 2));
  const auto bias = trial.constant("bias", f32, {1}, all_equal(0.75));
  const auto y =
      trial.output("y", conv(x, w, {.stride = {2, 2}, .padding = {63, 63}, .bias = bias}));
  EXPECT_EQ(y.dims(), Dims({100, 1, 2, 64}));
  expect_all_equal(trial, y, 0.75);
}

TEST_F(Convolution, AStridedDataGradientIsRightInEveryColumn) {
  for (const Layout& layout : {channels_first, channels_last}) {
    Trial trial;
    const auto dy = trial.input("dy", f32, {1, 3, 10, 10}, uniform(-1, 1), layout);
    const auto w = trial.constant("w", f32, {3, 9, 5, 5}, uniform(-1, 1, 2));
    trial.output("dx", conv_transposed(dy, w, {.stride = {3, 3}, .padding = {1, 1}}, {32, 32}));
    EXPECT_EQ(trial.faults_of_every_candidate(), "");
  }
}

TEST_F(Convolution, IntegersWithUnequalPaddingAreExactAtBothEdges) {
  const auto x = trial.input("x", s8, {1, 1, 32, 64}, all_equal(-100), channels_last);
  const auto w = trial.constant("w", s8, {1, 1, 2, 4}, listed({1, 2, 4, 8, 16, 32, 64, -128}));
  const auto y =
      trial.output("y", conv(x, w, {.stride = {2, 1}, .padding = {0, 1}, .padding_end = {0, 2}}));
  // The columns of w sum to 17, 34, 68 and -120.
  std::vector<double> row(64, -100 * (17 + 34 + 68 - 120));
  row[0] = -100 * (34 + 68 - 120);
  row[62] = -100 * (17 + 34 + 68);
  row[63] = -100 * (17 + 34);
  std::vector<double> image;
  for (int rows = 0; rows < 16; ++rows) image.insert(image.end(), row.begin(), row.end());
  expect_values(trial, y, image);
}

TEST_F(Convolution, IntegerSumsDoNotSaturateInSixteenBits) {
  const auto x = trial.input("x", u8, {1, 4, 3, 3}, all_equal(255), channels_last);
  const auto w = trial.constant("w", s8, {16, 4, 1, 1}, all_equal(127));
  expect_all_equal(trial, trial.output("y", conv(x, w)), 129540);
}

TEST_F(Convolution, TwoBillionElementsPlanWithASmallWorkspace) {
  for (const Layout& layout : {channels_first, channels_last}) {
    Trial trial;
    const auto x = trial.graph.input("x", f32, {1, 32, 256, 512, 512}, layout);
    trial.output("y", conv(x, trial.constant("w", f32, {1, 32, 1, 1, 1}, all_equal(1))));
    const Plan plan = trial.plan(2);
    EXPECT_FALSE(plan.uses_reference());
    EXPECT_EQ(plan.spec(x).bytes(), std::size_t{4} << 31);
    EXPECT_LT(plan.workspace_bytes(), plan.spec(x).bytes() / 100);
  }
}

TEST_F(Convolution, ATransposedOneWithAHugeWindowAndStrideNeedsNoHugeWorkspace) {
  const auto x = trial.input("x", f32, {1, 1026, 224}, all_equal(1));
  const auto w = trial.constant("w", f32, {1026, 1, 1024}, all_equal(1));
  const auto y = trial.output("y", conv_transposed(x, w, {.stride = {256}}));
  const Plan plan = trial.plan(2);
  EXPECT_FALSE(plan.uses_reference());
  EXPECT_LT(plan.workspace_bytes(), std::size_t{16} << 20);
  // Four windows overlap each output, and fewer at the ends.
  std::vector<double> sums(58112);
  for (int i = 0; i < 58112; ++i)
    sums[i] = 1026 * std::min({4, i / 256 + 1, (58111 - i) / 256 + 1});
  EXPECT_TRUE(trial.run(plan)[y] == sums);
}

TEST_F(Convolution, ATransposedOneOfFourBitIntegersIsExactAndOffTheReference) {
  const auto x = trial.input("x", s8, {1, 3, 5}, all_equal(100));
  const auto w = trial.input("w", s4, {3, 7, 1}, all_equal(-7));
  const auto y = trial.output("y", conv_transposed(x, w));
  EXPECT_FALSE(trial.plan(2).uses_reference());
  expect_all_equal(trial, y, -2100);
}

// Matmul ----------------------------------------------------------------------------------------
// A trial fills the gaps between rows, and every output, with NaN beforehand.

TEST(Matmul, GapsBetweenRowsAreNeitherReadNorWritten) {
  Trial trial;
  const auto x = trial.input("x", f16, {20, 36}, all_equal(0.5), strided({64, 1}));
  const auto w = trial.input("w", f16, {36, 108}, all_equal(3));
  expect_all_equal(trial, trial.output("y", matmul(x, w), strided({112, 1})), 54);
}

TEST(Matmul, AnEmptySumIsZero) {
  Trial trial;
  const auto x = trial.input("x", f32, {16, 0}, {});
  const auto w = trial.input("w", f32, {0, 16}, {});
  expect_values(trial, trial.output("y", matmul(x, w)), std::vector<double>(256, 0));
}

TEST(Matmul, WhatTheOutputHeldBeforeDoesNotMatter) {
  Trial trial;
  const auto x = trial.input("x", f32, {17, 9}, all_equal(2));
  const auto w = trial.input("w", f32, {9, 19}, all_equal(-1));
  expect_all_equal(trial, trial.output("y", matmul(x, w)), -18);
}

TEST(Matmul, AWeightAtItsZeroPointSilencesAnOutlier) {
  for (const std::int64_t rows : {1, 3, 20}) {
    Trial trial;
    const auto x = trial.input("x", f32, {rows, 64},
                               [](std::int64_t at) { return at % 64 == 5 ? 1.1e30 : 1; });
    const auto w =
        trial.constant("w", u4, {64, 19}, [](std::int64_t at) { return at / 19 == 5 ? 7 : 9; });
    const Quantization quantization{trial.constant("scale", bf16, {2, 19}, all_equal(0.25)),
                                    trial.constant("zero", u4, {2, 19}, all_equal(7))};
    expect_all_equal(trial, trial.output("y", matmul(x, dequantize(w, quantization))), 63 * 0.5);
  }
}

TEST(Matmul, AZeroPointBeyondSixteenBitsIsAnErrorAndAnyOtherIsExact) {
  for (const bool of_weights : {false, true}) {
    const auto product = [&](double zero_point) {
      Trial trial;
      Tensor x = trial.input("x", u8, {20, 3}, all_equal(255));
      Tensor w = trial.constant("w", s8, {3, 20}, all_equal(-128));
      Tensor& shifted = of_weights ? w : x;
      shifted = dequantize(shifted,
                           {.zero_point = trial.constant("zero", s32, {1}, all_equal(zero_point))});
      const auto y = trial.output("y", matmul(x, w));
      return trial.run(trial.plan(2))[y].back();
    };
    for (const double zero : {-32512, 32512}) {
      EXPECT_EQ(product(zero), of_weights ? 3 * 255 * (-128 - zero) : 3 * (255 - zero) * -128);
    }
    EXPECT_REFUSED("_zero_point is 40000", product(40000));
    EXPECT_REFUSED("_zero_point is -32513", product(-32513));
  }
}

TEST(Matmul, TermsThatRepeatRoundOneWayAndTheToleranceKnowsIt) {
  for (const Values& weights : {all_equal(13), uniform(0, 15)}) {
    Trial trial;
    const auto x = trial.input("x", f32, {24, 700}, uniform(-2, 2), strided({1, 0}));
    const auto y = trial.output("y", matmul(x, trial.input("w", u4, {700, 20}, weights)));
    EXPECT_EQ(trial.faults_of_every_candidate(), "");
    // It is still far below one term, which is about a 700th of the sum.
    const Expected first = trial.expectations(trial.plan(2)).at(y)[0];
    EXPECT_LT(first.tolerance, std::abs(first.value) / 700 / 50);
  }
}

TEST(Matmul, ASplitSumHasTheSameBitsOnAnyThreads) {
  Trial trial;
  const auto x = trial.input("x", f32, {4, 16384}, uniform(-1, 1));
  const auto w = trial.constant("w", s4, {16384, 21}, uniform(-8, 7, 2));
  const auto scale = trial.constant("scale", f32, {128, 21}, uniform(0.01, 0.1, 3));
  trial.output("y", matmul(x, dequantize(w, {scale})));
  const std::vector<Outcome> alone = trial.run_every_candidate(1);
  const std::vector<Outcome> shared = trial.run_every_candidate(7);
  ASSERT_EQ(alone.size(), shared.size());
  for (std::size_t index = 0; index < alone.size(); ++index) {
    EXPECT_EQ(alone[index].outputs, shared[index].outputs) << alone[index].tag;
  }
}

TEST(Matmul, AnUnusualEpilogueStaysFusedAndOffTheReference) {
  Trial trial;
  const auto x = trial.input("x", s8, {6, 200, 16}, uniform(-4, 4));
  const auto w = trial.input("w", s8, {6, 16, 200}, uniform(-4, 4, 2));
  const auto first = trial.input("first", u8, {6, 1, 1}, uniform(1, 8));
  const auto second = trial.input("second", f32, {6, 1, 1}, uniform(-1, 1));
  trial.output(
      "y", convert(pointwise({Function::clip, -128, 127}, {matmul(x, w) * first * second}), s8));
  const Plan plan = trial.plan(2);
  EXPECT_FALSE(plan.uses_reference());
  EXPECT_EQ(plan.steps().size(), 1U);
  EXPECT_EQ(trial.faults_of_every_candidate(), "");
}

// Softmax and norms -----------------------------------------------------------------------------

TEST(Pointwise, TheToleranceAllowsForACrestOrAWholeExponentWithinAnArgumentsError) {
  Trial trial;
  const auto large = trial.input("large", f32, {999}, uniform(1e7, 1e8));
  trial.output("wave", pointwise({Function::sin}, {linear(large, 0.7)}));
  const auto ten =
      trial.input("one", f32, {1}, all_equal(1)) / trial.input("tenth", f32, {1}, all_equal(0.1));
  trial.output("power",
               pointwise({Function::power}, {trial.input("base", f32, {1}, all_equal(-2)), ten}));
  EXPECT_EQ(trial.faults_of_every_candidate(), "");
}

TEST(Softmax, TheLogarithmSurvivesHugeEqualValues) {
  Trial trial;
  const auto x = trial.input("x", f32, {1, 3}, all_equal(-1e7));
  expect_all_equal(trial, trial.output("y", softmax(x, {.form = SoftmaxForm::log})), -1.0986123,
                   1e-6);
}

TEST(Softmax, ARowOfMinusInfinitiesGivesNaNOrZerosByItsForm) {
  for (const auto& [form, value] :
       {std::pair(SoftmaxForm::plain, nan), {SoftmaxForm::inf_as_zero, 0}}) {
    for (const int axis : {0, 1}) {
      Trial trial;
      const auto x = trial.input("x", f32, {5, 19}, all_equal(-inf));
      expect_all_equal(trial, trial.output("y", softmax(x, {axis, form})), value);
    }
  }
}

TEST(Norm, ALargeMeanDoesNotDestroyTheVariance) {
  Trial trial;
  const auto x = trial.input("x", f32, {1, 4}, listed({40000, 40001, 40002, 40003}));
  expect_values(trial, trial.output("y", layer_norm(x)), {-1.3416, -0.4472, 0.4472, 1.3416}, 1e-4);
}

TEST(Norm, EqualValuesGiveZeros) {
  Trial trial;
  const auto x = trial.input("x", f32, {1, 256}, all_equal(1234));
  expect_all_equal(trial, trial.output("y", layer_norm(x)), 0);
}

TEST(Norm, GroupsWithoutChannelsHaveNaNStatisticsAndStayOffTheReference) {
  Trial trial;
  const auto x = trial.input("x", f32, {2, 0, 3}, all_equal(1));
  const NormResult result = norm(x, {NormKind::Family::group, 2}, {});
  trial.output("y", result.y);
  const auto mean = trial.output("mean", *result.mean);
  const auto variance = trial.output("variance", result.variance);
  EXPECT_FALSE(trial.plan(2).uses_reference());
  expect_values(trial, mean, {nan, nan, nan, nan});
  expect_values(trial, variance, {nan, nan, nan, nan});
}

// Caches ----------------------------------------------------------------------------------------

struct Variant {
  Function activation = Function::relu;
  Type type = f32;
  Layout output = row_major;
  int alignment = 64;
  double weight = -1;
  double result = 0;
};

TEST(PlanCache, ProblemsThatDifferInOneRespectEachGetTheirOwnResult) {
  for (const Variant& variant : {Variant{},
                                 {.activation = Function::abs, .result = 24},
                                 {.weight = 2, .result = 48},
                                 {.weight = 3, .result = 72},
                                 {.type = bf16, .weight = 3, .result = 72},
                                 {.output = strided({20, 1}), .weight = 3, .result = 72},
                                 {.alignment = 0, .weight = 3, .result = 72}}) {
    Trial trial;
    trial.skew = 1;
    const auto x = trial.input("x", variant.type, {5, 24}, all_equal(1), row_major,
                               {.alignment = variant.alignment});
    const auto w = trial.constant("w", variant.type, {24, 17}, all_equal(variant.weight));
    const auto y =
        trial.output("y", pointwise({variant.activation}, {matmul(x, w)}), variant.output);
    const Outcome cached = trial.run(trial.plan(2));
    EXPECT_EQ(cached.faults, "");
    EXPECT_THAT(cached[y], Each(variant.result));
    expect_all_equal(trial, y, variant.result);
  }
}

}  // namespace
}  // namespace keirin::test
