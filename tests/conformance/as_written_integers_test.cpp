// Integers, booleans and positions are exact, and so are the conversions to and from them.
#include "tests/conformance/as_written.hpp"

namespace keirin::test {
namespace {

using enum Function;

TEST_F(AsWritten, IntegersWrapInTheirOwnType) {
  expect(of(remainder, given({123456789}, s32) * number(31, s32), number(1000, s32)), {163});
  expect(given({200}, u8) + number(100, u8), {44});
  expect(of(abs, given({-128, -3}, s8)), {-128, 3});
  expect(of(floor_div, given({-0x1p31, 7, -7}, s32), given({-1, 0, 2}, s32)), {-0x1p31, 0, -4});
  expect(of(shift_right, given({-8, -8, 8}, s8), given({1, 100, -1}, s8)), {-4, -1, 0});
  EXPECT_REFUSED("needs integers or booleans, got f32", of(bit_and, given({1}), given({1})));
  EXPECT_REFUSED("300 does not fit in u8", pointwise(add, given({1}, u8), 300));
}

TEST_F(AsWritten, AConversionBetweenIntegersKeepsTheLowBits) {
  expect(keirin::convert(given({0x12345678}, s32), u8), {120});
  expect(keirin::convert(given({0x1p32 + 5}, s64), s32), {5});
  expect(keirin::convert(keirin::convert(given({200}, u8), f32), s8), {127});
  expect(keirin::convert(keirin::convert(given({0x1p24 + 1}, s32), f32), s32), {0x1p24});
}

TEST_F(AsWritten, AnS64KeepsAllItsBits) {
  const auto large = [&] { return pointwise(add, given({0x1p62}, s64), 12345); };
  expect(pointwise(remainder, large(), 13), {12});
  expect(
      pointwise(bit_and, reduce(concat({large(), given({0x1p62}, s64)}, 0), {ReduceMode::max, {0}}),
                0xffff),
      {12345});
}

TEST_F(AsWritten, SumsOfIntegersAreIntegers) {
  expect(matmul(filled({1, 1}, 4097, s32), filled({1, 1}, 4097, s32)), {16785409});
  EXPECT_THAT(tags, HasSubstr("cpu.matmul.integers"));
  expect(conv(filled({1, 2, 1}, 4097, s32), filled({1, 2, 1}, 4097, s32)), {2 * 16785409});
  expect(reduce(filled({3}, 0x1p30 + 1, s32), {ReduceMode::sum, {0}}), {3 * (0x1p30 + 1)});
  EXPECT_THAT(tags, HasSubstr("cpu.reduce.integers"));
  expect(matmul(filled({1, 1101}, 127, s8), filled({1101, 1}, 127, s8)) + number(2, s32),
         {127 * 127 * 1101 + 2});
  expect(pool(filled({1, 1, 2}, 0x1p24 + 1, s32), {.window = {2}}), {0x1p24 + 1});
}

TEST_F(AsWritten, ABooleanIsNotAByte) {
  const Tensor is_positive = of(gt, given({1, -1}), number(0));
  EXPECT_EQ(is_positive.type(), boolean);
  expect(keirin::convert(is_positive, u8) * number(255, u8), {255, 0});
  expect(keirin::convert(given({256, 0, -1}, s32), boolean), {1, 0, 1});
  expect(keirin::convert(given({0.25, -0.0, nan}), boolean), {1, 0, 1});
  expect(bit_not(given({1, 0}, boolean)), {0, 1});
  expect(bit_not(pointwise(bit_or, given({1, 0}, boolean), 0)), {0, 1});
  const Tensor mask = reshape(given({1, 0, 0, 0}, boolean), {1, 1, 4});
  expect(bit_not(pool(mask, {.mode = PoolMode::max, .window = {2}})), {0, 1});
  expect(reduce(given({1, 0, 0, 0}, boolean), {ReduceMode::mean, {0}}), {0.25});
  EXPECT_THAT(tags, HasSubstr("cuda"));
}

TEST_F(AsWritten, AGradientGoesPastAComparisonThatFeedsAnOperation) {
  const Tensor x = trial.input("", f32, {2, 2}, listed({1, -1, 1, 1}));
  const Tensor sum = reduce(matmul(pointwise(gt, x, 0), x), {ReduceMode::sum, {0, 1}});
  expect(trial.graph.gradients({{sum}}, {x})[0], {2, 2, 1, 1});
}

TEST_F(AsWritten, ANumberIsComparedInTheTypeOfTheTensor) {
  expect(pointwise(eq, given({0.1, 0.2}, f16), 0.1), {1, 0});
}

TEST_F(AsWritten, NoEngineLosesANaNOrATieOnTheWayToAnInteger) {
  expect(keirin::convert(pointwise(ge, given({nan, 1}), 0), f32), {0, 1});
  expect(keirin::convert(given({nan, inf, 3e9}), s32), {0, highest_of(s32), highest_of(s32)});
  const Tensor bytes = trial.input(
      "", u8, {1, 1, 2, 7}, [](std::int64_t at) { return at < 7 ? 106 : 107; }, channels_last);
  expect(keirin::convert(pool(bytes, {.mode = PoolMode::average, .window = {2, 7}}), u8), {106});
}

TEST_F(AsWritten, ASumOfDequantisedBytesDoesNotWrap) {
  constexpr std::int64_t terms = 70'000;
  const auto weights = [&](const Dims& dims) {
    return dequantize(trial.constant("", s8, dims, all_equal(127)), {number(1)});
  };
  const auto bytes = [&](const Dims& dims, const OptionalTensor& zero_point = {}) {
    return dequantize(filled(dims, 255, u8), {number(1), zero_point});
  };
  // Other engines sum in f32, which is further off.
  expect(matmul(bytes({1, terms}), weights({terms, 1})), {2266950000}, 1e6);
  expect(matmul(filled({1, terms}, 255, u8), filled({terms, 1}, 127, s8)), {2266950000 - 0x1p32});
  uses_host_gpu = uses_onednn = false;
  expect(matmul(bytes({1, terms}), weights({terms, 1})), {2266950000}, 128);
  expect(matmul(bytes({7, terms}, number(1, u8)), weights({terms, 3})), Numbers(21, 2258060000),
         128);
  expect(conv(bytes({1, terms / 2, 2}), weights({1, terms / 2, 2})), {2266950000}, 128);
}

TEST_F(AsWritten, QuantisingRoundsAndThenAddsTheZeroPoint) {
  expect(quantize(given({0.500001, 0.5, 1.5, 300, nan}), u8, {number(1), number(128, u8)}),
         {129, 128, 130, 255, 0});
  expect(quantize(given({0.5, 1.5}), s8, {number(1), number(1, s8)}), {1, 3});
  expect(quantize(given({1}), s32, {number(1), number(0x1p24, s32)}), {0x1p24 + 1});
  expect(quantize(given({300, -300}, s32), s8, {}), {127, -128});
  // Through the pass that ends a quantised layer, which takes whole vectors.
  const Tensor sums =
      matmul(dequantize(filled({1, 1}, 41, u8), {number(1)}),
             dequantize(trial.constant("", s8, {1, 64}, all_equal(3)), {number(0.5)}));
  expect(quantize(sums, u8, {number(41), number(1, u8)}), Numbers(64, 3));
}

TEST_F(AsWritten, QuantisingAddsAWideZeroPointExactly) {
  expect(quantize(given({-0x1p24, 2 - 0x1p24}), u8, {number(1), number(0x1p24 + 1, s32)}), {1, 3});
  expect(quantize(given({0x1p24 + 1, 0}, s32), s8, {{}, given({-0x1p24}, s32)}), {1, -128});
  const auto odd = [&] { return pointwise(add, given({0x1p62}, s64), 1); };
  expect(quantize(given({-0x1p62, 0, nan}), s8, {number(1), odd()}), {1, 127, 0});
  expect(quantize(odd(), s32, {{}, number(-0x1p62, s64)}), {1});
  // The last byte of a result that a double would round.
  const auto low_bits = [](const Tensor& x) { return pointwise(bit_and, x, 0xff); };
  expect(low_bits(quantize(given({0x1p60, 0x1p63, inf, -inf}), s64, {{}, number(-5, s8)})),
         {251, 251, 255, 0});
  expect(low_bits(quantize(given({2, 0x1p62}, s64), s64, {{}, odd()})), {3, 255});
}

TEST_F(AsWritten, DequantisingSubtractsIntegersAsIntegers) {
  expect(dequantize(given({0x1p24 + 1}, s32), {number(3), number(0x1p24, s32)}), {3});
  expect(dequantize(given({1}, u8), {{}, given({0x1p24 + 1}, s32)}), {-0x1p24});
  expect(dequantize(given({0x1p31 - 1}, s32), {{}, given({-0x1p31}, s32)}), {0x1p32});
  const Tensor odd = pointwise(add, given({0x1p62}, s64), 1);
  expect(dequantize(odd, {number(0.5, f64), number(0x1p62, s64)}), {0.5});
  expect(dequantize(given({0x1p24 + 1, 0x1p24 + 3, 0x1p30 + 1, 0x1p30 + 3}, s32),
                    {given({1, 2}), given({0x1p24, 0x1p30}, s32)}),
         {1, 3, 2, 6});
  const Tensor factor = dequantize(filled({2, 3}, 0x1p24 + 1, s32), {{}, number(0x1p24, s32)});
  expect(matmul(factor, filled({3, 1}, 2)), {6, 6});
}

TEST_F(AsWritten, AConversionToANarrowFloatRoundsOnce) {
  // Just above the tie between two values of bf16, and just below the next tie.
  const Numbers near_ties = {0x1p30 + 0x1p22 + 1, -(0x1p30 + 3 * 0x1p22 - 1)};
  const Numbers nearest = {0x1p30 + 0x1p23, -(0x1p30 + 0x1p23)};
  for (const Type type : {s32, s64, f64}) {
    expect(keirin::convert(given(near_ties, type), bf16), nearest);
    expect(quantize(given(near_ties, type), bf16, {}), nearest);
  }
  expect(keirin::convert(keirin::convert(given(near_ties, s32), f64), bf16), nearest);
  expect(keirin::convert(keirin::convert(given(near_ties, s32), f32), bf16),
         {0x1p30, -(0x1p30 + 0x1p24)});
  expect(concat({given(near_ties, s32), given({1}, bf16)}, 0), {nearest[0], nearest[1], 1});
  const Tensor beyond_f64 = given({0x1p62 + 0x1p54, -0x1p62 - 0x1p54, -0x1p63, 2}, s64);
  expect(keirin::convert(beyond_f64 + given({1, -1, 0, 1}, s64), bf16),
         {0x1p62 + 0x1p55, -0x1p62 - 0x1p55, -0x1p63, 3});
  expect(keirin::convert(given({0x1p-134 + 0x1p-170, 0x1p-134}, f64), bf16), {0x1p-133, 0});
  expect(keirin::convert(given({1 + 0x1p-11 + 0x1p-40}, f64), f16), {1 + 0x1p-10});
  expect(keirin::convert(given({1 + 0x1p-4 + 0x1p-40}, f64), f8_e4m3), {1.125});
  // 2^24 + 2^16 + 1, as a sum of bytes.
  const auto bytes = [](std::int64_t at) { return at < 1028 ? 128 : 1; };
  expect(keirin::convert(matmul(trial.input("", u8, {1, 1029}, bytes),
                                trial.constant("", u8, {1029, 1}, bytes)),
                         bf16),
         {0x1p24 + 0x1p17});
}

TEST_F(AsWritten, ResamplingFindsItsInputsInIntegers) {
  Numbers odd;
  for (int value = 1; value < 6002; value += 2) odd.push_back(value);
  const auto counting = [&] {
    return trial.input("", f32, {1, 1, 6002}, [](std::int64_t at) { return at; });
  };
  expect(resample(counting(), {3001}, ResampleMode::nearest), odd);
  for (double& value : odd) value -= 0.5;
  expect(resample(counting(), {3001}, ResampleMode::linear), odd);
}

}  // namespace
}  // namespace keirin::test
