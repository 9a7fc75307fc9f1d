// The reference engine against values worked out by hand. The gradient operations are held to
// these forward ones by finite differences, in tests/graph.
#include <cmath>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

class Reference : public WithTrial {
 protected:
  void expect(const Tensor& value, const std::vector<double>& expected) {
    const Tensor output = trial.output("", value);
    const Outcome outcome = trial.run_reference();
    EXPECT_EQ(outcome.faults, "");
    EXPECT_THAT(outcome[output],
                testing::Pointwise(testing::NanSensitiveDoubleNear(1e-5), expected));
  }

  std::vector<Expected> expectations_of(const Tensor& value) {
    const Tensor output = trial.output("", value);
    return trial.expectations(trial.plan()).at(output);
  }
};

TEST_F(Reference, ConvolutionSlidesAnUnflippedWindow) {
  const Tensor x = given({1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const Tensor w = given({1, 1, 2, 2}, {1, 10, 100, 1000});
  expect(conv(x, w), {5421, 6532, 8754, 9865});
  expect(conv(x, w, {.dilation = {2, 2}, .bias = given({1}, {0.5})}), {9731.5});
  expect(conv(x, w, {.stride = {2, 2}, .padding = {1, 1}, .padding_end = {0, 0}}),
         {1000, 3200, 7040, 9865});
  expect(conv(x, w, {.padding = {-1, 0}, .padding_end = {0, -1}}), {8754});
}

TEST_F(Reference, ConvolutionKeepsGroupsApartInAnyLayout) {
  const Tensor x = given({1, 4, 2}, {1, 2, 3, 4, 5, 6, 7, 8}, f32, channels_last);
  expect(conv(x, given({2, 2, 1}, {1, 10, 100, 1000}), {.groups = 2}), {31, 42, 7500, 8600});
}

TEST_F(Reference, TransposedConvolutionScattersItsWindow) {
  expect(conv_transposed(given({1, 1, 2}, {1, 10}), given({1, 1, 3}, {1, 2, 3}), {.stride = {2}}),
         {1, 2, 13, 20, 30});
}

TEST_F(Reference, PaddingOfAQuantizedInputIsARealZero) {
  const Tensor x =
      dequantize(given({1, 1, 2}, {12, 14}, u8), {given({}, {0.5}), given({}, {10}, s32)});
  expect(conv(x, given({1, 1, 2}, {1, 10}, s8), {.padding = {1}}), {10, 21, 2});
}

TEST_F(Reference, MatmulBroadcastsBatchesAndScalesGroupsInsideTheSum) {
  expect(matmul(given({2, 1, 2}, {1, 2, 3, 4}), given({2, 2}, {1, 10, 100, 1000})),
         {201, 2010, 403, 4030});
  const Tensor w =
      dequantize(given({4, 1}, {1, -2, 3, -8}, s4), {.scale = given({2, 1}, {1, 100})});
  expect(matmul(given({1, 4}, {1, 1, 1, 1}), w), {-501});
}

TEST_F(Reference, AveragesHaveThreeDivisors) {
  const Tensor x = given({1, 1, 4}, {6, 12, 18, 24});
  const auto average = [&](PoolMode mode) {
    return pool(x, {.mode = mode, .window = {3}, .stride = {2}, .padding = {1}, .ceil_mode = true});
  };
  expect(average(PoolMode::average), {9, 18, 24});
  expect(average(PoolMode::average_padded), {6, 18, 12});
  expect(average(PoolMode::average_window), {6, 18, 8});
}

TEST_F(Reference, AnIndexIsTheFirstMaximumsPlaceInItsWindow) {
  const Tensor x = given({1, 1, 2, 3}, {1, 7, 2, 7, 3, 9}, s8);
  const PoolResult result =
      max_pool_with_indices(x, {.window = {2, 2}, .padding = {0, 2}, .padding_end = {0, 1}});
  expect(result.y, {-128, 7, 9});
  expect(result.indices, {255, 1, 2});
}

TEST_F(Reference, ResamplingHasHalfPixelCentres) {
  const Tensor x = given({1, 1, 2}, {0, 8});
  expect(resample(x, {4}, ResampleMode::linear), {0, 2, 6, 8});
  expect(resample(x, {5}, ResampleMode::nearest), {0, 0, 8, 8, 8});
}

TEST_F(Reference, SoftmaxRunsAlongItsAxis) {
  const Tensor x = given({2, 2}, {0, 5, std::log(3), 5});
  expect(softmax(x, {0}), {0.25, 0.5, 0.75, 0.5});
  expect(softmax(x, {0, SoftmaxForm::log}), {-1.386294, -0.693147, -0.287682, -0.693147});
}

TEST_F(Reference, NormsDifferInWhatSharesStatistics) {
  const Tensor x = given({2, 2}, {1, 7, 5, -5});
  const NormOptions exact{.epsilon = 0};
  expect(layer_norm(x, {given({2}, {2, 3}), given({2}, {10, 20}), 0}), {8, 23, 12, 17});
  expect(rms_norm(x, exact), {0.2, 1.4, 1, -1});
  const NormResult batch = norm(x, {NormKind::Family::batch}, exact);
  expect(batch.y, {-1, 1, 1, -1});
  expect(batch.mean.value(), {3, 1});
  expect(batch.variance, {4, 36});
  expect(group_norm(reshape(x, {1, 4}), 2, exact), {-1, 1, 1, -1});
  expect(batch_norm(x, {.epsilon = 1, .mean = given({2}, {1, 1}), .variance = given({2}, {3, 8})}),
         {0, 2, 2, -2});
}

TEST_F(Reference, ReductionsAndTheirEmptyValues) {
  using enum ReduceMode;
  const Tensor x = given({3}, {1, -2, 4});
  const Tensor empty = given({0}, {});
  for (const auto& [mode, value, of_nothing] : {std::tuple(sum, 3.0, 0.0),
                                                {product, -8, 1},
                                                {min, -2, HUGE_VAL},
                                                {max, 4, -HUGE_VAL},
                                                {mean, 1, NAN},
                                                {power_sum, 73, 0}}) {
    expect(reduce(x, {mode, {0}, 3}), {value});
    expect(reduce(empty, {mode, {0}, 3}), {of_nothing});
  }
}

TEST_F(Reference, AttentionWeighsTheKeysThatAQuerySees) {
  const Tensor query = given({1, 1, 2, 1}, {1, 1});
  const Tensor key = given({1, 1, 3, 1}, {0, std::log(3), std::log(4)});
  const Tensor value = given({1, 1, 3, 1}, {8, 16, 32});
  const AttentionResult all = attention(query, key, value);
  expect(all.y, {23, 23});
  expect(all.log_sum_exp, {std::log(8), std::log(8)});
  expect(attention(query, key, value, {.causal = Causal::top_left}).y, {8, 14});
  expect(attention(query, key, value, {.causal = Causal::bottom_right}).y, {14, 23});
  expect(attention(query, key, value,
                   {.causal = Causal::bottom_right, .key_length = given({1}, {1}, s32)})
             .y,
         {0, 8});
  expect(attention(query, key, value, {.mask = given({2, 1}, {-HUGE_VAL, 2})}).y, {0, 23});
}

TEST_F(Reference, FunctionsHaveTheirTabulatedValues) {
  using enum Function;
  const Tensor x = given({2}, {-1, 2});
  const std::vector<std::pair<Formula, std::vector<double>>> table = {
      {{relu, 0.5}, {-0.5, 2}},
      {{elu, 2}, {-1.264241, 2}},
      {{tanh}, {-0.761594, 0.964028}},
      {{logistic}, {0.268941, 0.880797}},
      {{exp}, {0.367879, 7.389056}},
      {{sqrt}, {NAN, 1.414214}},
      {{log}, {NAN, 0.693147}},
      {{square}, {1, 4}},
      {{abs}, {1, 2}},
      {{linear, 2, 3}, {1, 7}},
      {{pow, 2, 3}, {-2, 16}},
      {{clip, 0, 1.5}, {0, 1.5}},
      {{soft_relu, 2}, {0.063464, 2.009075}},
      {{swish, 1}, {-0.268941, 1.761594}},
      {{mish}, {-0.303401, 1.943959}},
      {{gelu_erf}, {-0.158655, 1.9545}},
      {{gelu_tanh}, {-0.158808, 1.954598}},
      {{hardsigmoid, 0.3, 0.5}, {0.2, 1}},
      {{hardswish, 0.3, 0.5}, {-0.2, 2}},
      {{expm1}, {-0.632121, 6.389056}},
      {{sin}, {-0.841471, 0.909297}},
      {{cos}, {0.540302, -0.416147}},
      {{erf}, {-0.842701, 0.995322}},
      {{clip, 0, 2, Form::derivative}, {0, 1}},
      {{clip_open, 0, 2, Form::derivative}, {0, 0}}};
  for (const auto& [formula, values] : table) {
    SCOPED_TRACE(name_of(formula.function));
    expect(pointwise(formula, {x}), values);
  }
  expect(pointwise({log1p}, {given({3}, {-0.5, 2, -2})}), {-0.693147, 1.098612, NAN});
  expect(pointwise({round}, {given({2}, {2.5, -3.5})}), {2, -4});
  expect(pointwise({floor}, {given({2}, {2.5, -3.5})}), {2, -4});
  expect(pointwise({power}, {given({3}, {-2, 9, -1}), given({3}, {3, 0.5, 0.5})}), {-8, 3, NAN});
}

TEST_F(Reference, GatherPutsTheIndicesAxesInThePlaceOfOne) {
  const Tensor x = given({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor columns = gather(x, given({2, 2}, {2, 0, -2, 2}, s64), 1);
  EXPECT_EQ(columns.dims(), (Dims{2, 2, 2}));
  expect(columns, {3, 1, 2, 3, 6, 4, 5, 6});
  expect(gather(x, given({}, {-1}, s32)), {4, 5, 6});
}

TEST_F(Reference, ReluMinAndMaxPropagateNaN) {
  const Tensor a = given({2}, {NAN, 1});
  const Tensor b = given({2}, {1, NAN});
  expect(relu(a), {NAN, 1});
  expect(pointwise({Function::min}, {a, b}), {NAN, NAN});
  expect(pointwise({Function::max}, {a, b}), {NAN, NAN});
}

TEST_F(Reference, AnInputMayBeTheResultsBuffer) {
  const Tensor x = given({2, 2}, {1, 2, 3, 4});
  const Tensor y = trial.output("y", matmul(x, x) + x, {}, {.alias = x});
  EXPECT_THAT(trial.run_reference()[y], ElementsAre(8, 12, 18, 26));
}

TEST_F(Reference, ACopyKeepsEveryBit) {
  const Tensor x = trial.graph.input("x", s64, {});
  const Tensor y = trial.graph.output("y", x);
  const std::int64_t original = (std::int64_t{1} << 60) + 1;
  std::int64_t copy = 0;
  shared_runtime()
      .plan(trial.graph, {.filter = {.keep = {"reference"}}})
      .run({{x, &original}, {y, &copy}});
  EXPECT_EQ(copy, original);
}

TEST_F(Reference, TheToleranceAdmitsASumInF32ButNotOneThatLacksATerm) {
  constexpr int terms = 4608;
  const Values values = uniform(0.5, 1);
  const Tensor x = trial.input("x", f32, {1, terms}, values);
  const Expected sum =
      expectations_of(matmul(x, trial.input("w", f32, {terms, 1}, all_equal(1))))[0];
  float serial = 0;
  for (int term = 0; term < terms; ++term) serial += static_cast<float>(values(term));
  EXPECT_NE(serial, sum.value);
  EXPECT_LE(std::abs(serial - sum.value), sum.tolerance);
  EXPECT_GT(std::abs(serial - 0.5 - sum.value), sum.tolerance);
}

TEST_F(Reference, AFunctionsParametersAreRoundedToF32AsInKernels) {
  const std::vector<Expected> clipped =
      expectations_of(pointwise({Function::clip, 0.1, 0.7}, {given({2}, {0, 1})}));
  EXPECT_EQ(clipped[0].value, 0.1F);
  EXPECT_EQ(clipped[1].value, 0.7F);
}

TEST_F(Reference, IntegerSumsHaveNoTolerance) {
  const Expected sum =
      expectations_of(matmul(given({1, 2}, {255, 255}, u8), given({2, 1}, {127, -128}, s8)))[0];
  EXPECT_EQ(sum.value, -255);
  EXPECT_EQ(sum.tolerance, 0);
}

TEST_F(Reference, TheToleranceFollowsTheEpilogue) {
  const Tensor x = given({3, 2}, {1, 2, -1, -2, 1, -1});
  const Tensor w = given({2, 1}, {1, 1});
  const std::vector<Expected> plain = expectations_of(matmul(x, w));
  const std::vector<Expected> scaled = expectations_of(linear(relu(matmul(x, w)), 1000));
  EXPECT_GE(scaled[0].tolerance, 1000 * plain[0].tolerance);
  EXPECT_LE(scaled[0].tolerance, 3000 * plain[0].tolerance);
  EXPECT_LT(scaled[1].tolerance, 1e-30);  // ReLU flattens the error.
  const std::vector<Expected> equal =
      expectations_of(pointwise({Function::eq}, {matmul(x, w), given({}, {1e-9})}));
  EXPECT_EQ(equal[0].tolerance, 0);
  EXPECT_EQ(equal[2].tolerance, 1);  // Rounding could go either way.
}

TEST_F(Reference, ASampleOfAHugeProblemReadsOnlyWhatItNeeds) {
  constexpr std::int64_t side = 1 << 17;
  const Tensor x = trial.graph.input("x", f32, {side, side}, strided({0, 0}));
  const Tensor y = trial.graph.output("y", matmul(x, x));
  const float half = 0.5;
  const Plan plan = shared_runtime().plan(trial.graph, {.filter = {.keep = {"reference"}}});
  const std::vector<Binding> inputs = {{x, &half}};
  const std::vector<std::int64_t> last = {side * side - 1};
  EXPECT_EQ(shared_runtime().reference(trial.graph, plan, inputs, y, last)[0].value, side / 4);
}

// The checks that every other test leans on must be able to fail.
TEST(Trials, CatchAWrongElementAStrayWriteAndAChangedInput) {
  Trial trial;
  trial.output("y", relu(trial.input("x", f32, {5}, all_equal(1))));
  const auto faults_with = [&](Role role, int offset) {
    const auto run = [=](const Context& context) {
      std::fill_n(context.arguments.get<float>(Role::result), 5, 1);
      context.arguments.get<float>(role)[offset] = 1.0001F;
    };
    Runtime runtime({.threads = 1});
    runtime.add_engine({.name = "faulty",
                        .ops = {OpKind::pointwise},
                        .priority = {{.priority = 1000}},
                        .build = [=](const Request&, const Config&) { return Kernel{run}; }});
    const Plan plan = runtime.plan(trial.graph);
    return faults_of(trial.run(plan), trial.expectations(plan));
  };
  EXPECT_THAT(faults_with(Role::result, 4), HasSubstr("for y[4]"));
  EXPECT_THAT(faults_with(Role::result, 5), HasSubstr("wrote outside y"));
  EXPECT_THAT(faults_with(Role::x, 0), HasSubstr("changed its input x"));
}

}  // namespace
}  // namespace keirin::test
