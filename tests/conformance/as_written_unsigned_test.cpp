// Integers of 16 bits, the unsigned ones of 32 and 64, and the moves of those of 4.
#include "tests/conformance/as_written.hpp"

namespace keirin::test {
namespace {

using enum Function;

/// A double lacks the low bits of a large u64, so tests make them by arithmetic.
Tensor plus(const Tensor& x, std::int64_t number) { return pointwise(add, x, number); }
Tensor low_byte(const Tensor& x) { return keirin::convert(x, u8); }

TEST_F(AsWritten, MixedIntegersPromoteAsInNumPy) {
  const auto common = [&](Type a, Type b) { return (given({1}, a) + given({1}, b)).type(); };
  EXPECT_EQ(common(u8, s8), s16);
  EXPECT_EQ(common(u8, u16), u16);
  EXPECT_EQ(common(u16, s8), s32);
  EXPECT_EQ(common(u32, s16), s64);
  EXPECT_EQ(common(u32, u64), u64);
  EXPECT_EQ(common(u64, s8), f64);
  EXPECT_REFUSED("no integer type holds both u64 and s8",
                 of(bit_or, given({1}, u64), given({1}, s8)));
}

TEST_F(AsWritten, ShortAndUnsignedIntegersWrap) {
  expect(given({65535, 256}, u16) * given({65535, 256}, u16), {1, 0});
  expect(given({32767}, s16) + number(1, s16), {-32768});
  expect(given({0}, u32) - number(1, u32), {0x1p32 - 1});
  expect(of(floor_div, given({0x1p31, 0x1p32 - 1, 5}, u32), given({1, 2, 0}, u32)),
         {0x1p31, 0x1p31 - 1, 0});
  expect(of(shift_right, given({0x1p31, 0x1p31, 8}, u32), given({31, 32, 0x1p31}, u32)), {1, 0, 0});
  expect(keirin::convert(given({-1}, s8), u32), {0x1p32 - 1});
  expect(keirin::convert(given({0x1p32 - 1}, u32), s64), {0x1p32 - 1});
  expect(low_byte(bit_not(given({1}, u64))), {254});
}

TEST_F(AsWritten, AU64IsExactBeyondS64) {
  const auto around = [&] { return plus(given({0x1p63, 0}, u64), 7); };
  expect(pointwise(remainder, around(), 10), {5, 7});
  expect(pointwise(floor_div, around(), std::int64_t{1} << 62), {2, 0});
  expect(pointwise(shift_right, around(), 63), {1, 0});
  expect(pointwise(gt, around(), INT64_MAX), {1, 0});
  expect(pointwise(min, around(), 9), {9, 7});
  expect(reduce(around(), {ReduceMode::min, {0}}), {7});
  expect(low_byte(reduce(around(), {ReduceMode::sum, {0}})), {14});
  // Just above the tie between two floats, where a detour through f64 would land on it.
  expect(keirin::convert(plus(given({0x1p63 + 0x1p39}, u64), 1), f32), {0x1p63 + 0x1p40});
}

TEST_F(AsWritten, AU64ComparesExactlyWithASignedInteger) {
  expect(of(gt, plus(given({0x1p62, 0}, u64), 1), given({0x1p62, -1}, s64)), {1, 1});
  expect(of(eq, given({-1, 3}, s8), bit_not(given({0, 0}, u64))), {0, 0});
  expect(of(le, given({-1, 3}, s8), given({0, 2}, u64)), {1, 0});
}

TEST_F(AsWritten, UnsignedIntegersSaturateFromFloatsAndWhenQuantized) {
  expect(keirin::convert(given({-1, nan, 2.5, 3e9, inf}), u32), {0, 0, 2, 3e9, 0x1p32 - 1});
  expect(keirin::convert(given({-1, nan, 0x1.8p63}), u64), {0, 0, 0x1.8p63});
  expect(low_byte(keirin::convert(given({0x1p64, inf}, f64), u64)), {255, 255});
  expect(quantize(given({-5, 0x1p24 + 1}, s32), u32, {}), {0, 0x1p24 + 1});
  expect(low_byte(quantize(plus(given({-5, 0x1p62}, s64), 1), u64, {})), {0, 1});
  expect(low_byte(quantize(given({0x1p63, 3}, u64), s64, {})), {255, 3});
  expect(quantize(given({-1e5, 3, 5, 1e5}), u16, {number(2), number(32767, u16)}),
         {0, 32769, 32769, 65535});
  expect(dequantize(given({-32768, 32767}, s16), {number(2), number(-1024, s16)}), {-63488, 67582});
  expect(dequantize(given({0x1p32 - 1}, u32), {number(2), number(0x1p32 - 4, u32)}), {6});
  EXPECT_REFUSED("can be u64", quantize(given({1}), u64, {number(2), number(1, u64)}));
}

TEST_F(AsWritten, NibblesAreConvertedMovedAndQuantizedInBlocks) {
  const auto matrix = [&](const Numbers& values, Type type) {
    return reshape(given(values, type), {2, std::ssize(values) / 2});
  };
  expect(keirin::convert(given({-9, -8, 2.5, 7, 16}), s4), {-8, -8, 2, 7, 7});
  expect(keirin::convert(given({-8, -1, 7}, s4), u16), {65528, 65535, 7});
  expect(keirin::convert(given({9, 17, 65535}, u16), u4), {9, 1, 15});
  expect(gather(matrix({1, 2, 3, 4, 5, 15}, u4), given({2, 0, -1}, s64), 1), {3, 1, 3, 15, 4, 15});
  expect(transpose(matrix({1, 2, 3, -4, -5, -8}, s4), {1, 0}), {1, -4, 2, -5, 3, -8});
  const auto in_pairs = [&] {
    return Quantization{matrix({1, 2, 4, 8}, f32), matrix({0, 1, -2, 3}, s4)};
  };
  expect(quantize(matrix({1, -20, 6, 20, 8, -8, 16, -16}, f32), s4, in_pairs()),
         {1, -8, 4, 7, 0, -4, 5, 1});
  expect(dequantize(matrix({1, -8, 4, 7, 0, -4, 5, 1}, s4), in_pairs()),
         {1, -8, 6, 12, 8, -8, 16, -16});
}

}  // namespace
}  // namespace keirin::test
