// Each step of floats rounds as the graph says.
#include "tests/conformance/as_written.hpp"

namespace keirin::test {
namespace {

using enum Function;

TEST_F(AsWritten, DivisionDivides) {
  expect(of(floor, pointwise(div, given({41, 82, 164}), 41)), {1, 2, 4});
  expect(of(floor, reshape(given({41, 82, 164}) / number(41), {1, 3})), {1, 2, 4});
  const auto sums = [&] {
    return matmul(filled({2, 41}, 1), trial.constant("", f32, {41, 1}, all_equal(1)));
  };
  expect(sums() / number(41), {1, 1});
  expect(reduce(filled({41}, 1), {ReduceMode::mean, {0}}), {1});
  expect(pool(filled({1, 1, 41}, 1), {.mode = PoolMode::average, .window = {41}}), {1});
  expect(pool(trial.input("", f32, {1, 9, 41}, all_equal(1), channels_last),
              {.mode = PoolMode::average, .window = {41}}),
         Numbers(9, 1));
}

TEST_F(AsWritten, ANormDividesByADeviationThatIsExact) {
  for (const Layout& layout : {row_major, ordered({1, 0})}) {
    const Tensor x =
        trial.input("", f32, {19, 64}, [](std::int64_t at) { return at < 64 ? 41 : 47; }, layout);
    expect(x / of(sqrt, reduce(x * x, {ReduceMode::mean, {1}})), Numbers(x.dims().product(), 1));
  }
}

TEST_F(AsWritten, AnAveragesGradientDivides) {
  for (const Layout& layout : {row_major, channels_last}) {
    const auto gradient = [&](const Dims& dims, const Values& dy, const Dims& size,
                              const PoolOptions& options) {
      return pool_gradient(trial.input("", f32, dims, dy, layout), size, options);
    };
    expect(gradient({1, 9, 1, 1}, all_equal(41 * 47), {41, 47},
                    {.mode = PoolMode::average, .window = {41, 47}}),
           Numbers(9 * 41 * 47, 1));
    // The windows have 2, 3, 3 and 2 taps inside the input.
    expect(gradient({1, 1, 4}, listed({82, 123, 141, 14}), {4},
                    {.mode = PoolMode::average, .window = {3}, .stride = {1}, .padding = {1}}),
           {82, 129, 95, 54});
  }
}

TEST_F(AsWritten, LinearStepsRoundOneAfterTheOther) {
  expect(of(sqrt, number(1) - given({255}) / number(255)), {0});
  expect((given({1.7e9}) - number(1.7e9)) / number(60), {0});
  expect(keirin::linear(keirin::linear(given({1.7e9}), 1, -1.7e9), 1.0 / 60), {0});
  const Tensor same = matmul(filled({1, 1}, 1.7e9), trial.constant("", f32, {1, 1}, all_equal(1)));
  expect((same - number(1.7e9)) * number(1.0 / 60), {0});
}

TEST_F(AsWritten, FactorsAfterASumAreNotMultipliedTogether) {
  const auto sum = [&](double x) {
    return matmul(filled({1, 1}, x), trial.constant("", f32, {1, 1}, all_equal(1)));
  };
  expect(sum(0x1p100) * number(0x1p-90) * number(0x1p-90), {0x1p-80});
  expect((sum(3) + number(-2)) * number(inf), {inf});
}

TEST_F(AsWritten, AResidualIsAddedAfterTheSumAndItsBias) {
  const auto expect_ones = [&](const Tensor& zeros, const Layout& layout) {
    const Tensor residual = trial.input("", f32, zeros.dims(), all_equal(1), layout);
    const auto are_ones = [](const Numbers& found) { EXPECT_THAT(found, Each(1)); };
    for_each_result(zeros + residual, are_ones, {.alias = residual});
  };
  const auto bias = [&] { return trial.constant("", f32, {16}, all_equal(-0x1p30)); };
  for (const Layout& layout : {row_major, channels_last}) {
    const Tensor x = trial.input("", f32, {1, 16, 4, 4}, all_equal(0x1p26), layout);
    expect_ones(conv(x, trial.constant("", f32, {16, 16, 1, 1}, all_equal(1)), {.bias = bias()}),
                layout);
  }
  expect_ones(matmul(filled({4, 16}, 0x1p26), filled({16, 16}, 1)) + bias(), row_major);
}

TEST_F(AsWritten, AChainOfF32StepsIsF32WhateverItEndsIn) {
  expect(keirin::convert(of(trunc, given({0.7}) * number(10)), s64), {7});
  expect(keirin::convert(given({0.7}) * number(10), f64), {7});
  expect(keirin::convert(of(logistic, given({0}, f64)), s64), {0});
  EXPECT_THAT(tags, HasSubstr("cpu.pointwise"));
}

TEST_F(AsWritten, RemaindersOfFloatsAreExact) {
  expect(of(fmod, given({1e9, 1, -7}), given({7, 0.1, inf})), {6, 0.09999998658895493, -7});
  expect(of(remainder, given({-7, 7, 6}), given({3, -3, -3})), {2, -2, -0.0});
  expect(of(floor_div, given({1, -7}), given({0.1, 3})), {9, -3});
}

TEST_F(AsWritten, NegatingZeroGivesMinusZero) {
  expect(number(1) / keirin::linear(given({0, -0.0}), -1), {-inf, inf});
  expect(keirin::linear(given({-0.0}), 1, 0), {0});
}

TEST_F(AsWritten, OnlyTheRealHardswishIsTakenForOne) {
  const Tensor x = given({0.001});
  expect(x * pointwise({clip, 0, highest_of(f32)}, {x}), {0.001F * 0.001F});
  const Tensor whole = given({-2, -1, 1, 2});
  expect(whole * pointwise({clip, 0, 6}, {whole + number(3)}), {-2, -2, 4, 10});
  const Tensor large = given({255}, bf16);
  expect(pointwise(div, large * pointwise({clip, 0, 6}, {pointwise(add, large, 3)}), 5.93), {258});
  const Tensor edge = given({-3}, bf16);
  expect(edge * pointwise({clip, 0, 6}, {edge + number(3.03125, bf16)}) / number(6, bf16),
         {-0.015625});
}

TEST_F(AsWritten, NoEngineFlushesASubnormalOfBf16) {
  expect(keirin::convert(filled({32}, 0x1p-130), bf16), Numbers(32, 0x1p-130));
  expect(keirin::convert(matmul(filled({4, 2}, 0x1p-130, bf16), filled({2, 4}, 0x1p20, bf16)), f32),
         Numbers(16, 0x1p-109));
}

TEST_F(AsWritten, ASumOfNarrowFloatsIsConvertedToF32Unrounded) {
  const Tensor dw =
      conv_weight_gradient(filled({1, 1, 257}, 1, bf16), filled({1, 1, 257}, 1, bf16), {1, 1, 1});
  const Tensor wide = keirin::convert(dw, f32);
  trial.output("", wide);
  EXPECT_EQ(trial.faults_of_every_candidate(), "");
  expect(wide, {257});
}

TEST_F(AsWritten, AFunctionWithoutParametersIsTheOneOfThatName) {
  expect(of(swish, given({1})), {0.7310586}, 1e-6);
  expect(of(hardswish, given({1})), {2.0 / 3}, 1e-6);
  expect(of(hardsigmoid, given({1})), {2.0 / 3}, 1e-6);
  expect(of(elu, given({-1})), {-0.6321206}, 1e-6);
  expect(of(soft_relu, given({0})), {0.6931472}, 1e-6);
  EXPECT_REFUSED("clip needs an alpha", of(clip, given({0})));
  EXPECT_REFUSED("clip_open needs a beta", pointwise({clip_open, 0}, {given({0})}));
  EXPECT_REFUSED("pow needs a beta", of(pow, given({0})));
}

TEST_F(AsWritten, AConditionIsTestedInTheTypeThatItHas) {
  const auto chosen_by = [&](const Tensor& condition, Type type) {
    return keirin::select(condition, given({1, 1}, type), given({2, 2}, type));
  };
  expect(chosen_by(given({1e-60, 0}, f64), f32), {1, 2});
  expect(chosen_by(keirin::convert(given({1e-60, 1}, f64), f32), f32), {2, 1});
  expect(chosen_by(given({0.5, 0}), s64), {1, 2});
  expect(chosen_by(given({256, 0}, s32), u8), {1, 2});
  expect(chosen_by(given({-2, 0}, s8), s64), {1, 2});
  expect(chosen_by(given({0x1p40, 0}, s64), f64), {1, 2});
}

TEST_F(AsWritten, ALeakyReluKeepsTheSignOfAZero) {
  uses_onednn = false;
  expect(pointwise({Function::relu, -0.5}, {given({0, -0.0, -2})}), {0, -0.0, 1});
}

}  // namespace
}  // namespace keirin::test
