#include <cmath>
#include <keirin/tensor.hpp>

#include "tests/support/assertions.hpp"
#include "tests/support/values.hpp"

namespace keirin {
namespace {

using test::inf;
using test::rounded_to;

unsigned code_of(Type type, double value) {
  std::uint16_t code = 0;
  write_element(type, &code, 0, value);
  return code;
}

double value_of(Type type, unsigned code) {
  const auto element = static_cast<std::uint16_t>(code);
  return read_element(type, &element, 0);
}

TEST(Types, NamesReadBack) {
  for (const Type type : {f32, f64, bf16, f16, f8_e5m2, f8_e4m3, s64, s32, s8, u8, s4, u4}) {
    EXPECT_EQ(type_named(name_of(type)), type);
  }
  EXPECT_EQ(name_of(f8_e4m3), "f8_e4m3");
  EXPECT_EQ(type_named("float"), std::nullopt);
}

TEST(Types, NarrowFloatsHaveTheirStandardCodes) {
  EXPECT_EQ(code_of(f16, 1), 0x3c00);
  EXPECT_EQ(code_of(f16, -65504), 0xfbff);
  EXPECT_EQ(code_of(f16, 0x1p-24), 0x0001);
  EXPECT_EQ(code_of(f16, -0.0), 0x8000);
  EXPECT_EQ(code_of(bf16, 3.140625), 0x4049);
  EXPECT_EQ(code_of(bf16, 0x1p-133), 0x0001);
  EXPECT_EQ(code_of(f8_e5m2, 57344), 0x7b);
  EXPECT_EQ(code_of(f8_e4m3, 448), 0x7e);
  EXPECT_EQ(code_of(f8_e4m3, -0x1p-9), 0x81);
}

TEST(Types, EveryCodeReadsBackAndEveryTieGoesToTheEvenOne) {
  for (const Type type : {bf16, f16, f8_e5m2, f8_e4m3}) {
    const unsigned sign = 1U << (bits_of(type) - 1);
    for (unsigned code = 0; code < code_of(type, highest_of(type)); ++code) {
      const double tie = (value_of(type, code) + value_of(type, code + 1)) / 2;
      ASSERT_EQ(code_of(type, value_of(type, code)), code) << name_of(type);
      ASSERT_EQ(value_of(type, code | sign), -value_of(type, code)) << name_of(type);
      ASSERT_EQ(code_of(type, tie), code + code % 2) << name_of(type);
      // A detour through f32 would round these to the tie first.
      ASSERT_EQ(code_of(type, std::nextafter(tie, 0)), code) << name_of(type);
      ASSERT_EQ(code_of(type, std::nextafter(tie, inf)), code + 1) << name_of(type);
    }
    EXPECT_EQ(value_of(type, code_of(type, 1) + 1), 1 + epsilon_of(type));
    EXPECT_TRUE(std::isnan(rounded_to(type, std::nan(""))));
  }
}

TEST(Types, FloatsOverflowToInfinityButE4m3Saturates) {
  EXPECT_EQ(rounded_to(f16, 65519), 65504);
  EXPECT_EQ(rounded_to(f16, 65520), inf);
  EXPECT_EQ(rounded_to(bf16, -1e39), -inf);
  EXPECT_EQ(rounded_to(f8_e5m2, 61440), inf);
  EXPECT_EQ(rounded_to(f8_e4m3, 1000), 448);
  EXPECT_EQ(rounded_to(f8_e4m3, -inf), -448);
}

TEST(Types, IntegersRoundToEvenSaturateAndTakeNaNToZero) {
  EXPECT_EQ(rounded_to(s8, 2.5), 2);
  EXPECT_EQ(rounded_to(s8, -3.5), -4);
  EXPECT_EQ(rounded_to(s8, -200), -128);
  EXPECT_EQ(rounded_to(u8, -1), 0);
  EXPECT_EQ(rounded_to(u8, inf), 255);
  EXPECT_EQ(rounded_to(s32, 3e9), 2147483647);
  EXPECT_EQ(rounded_to(s32, std::nan("")), 0);
  EXPECT_EQ(rounded_to(s64, 1e30), 0x1p63);
  EXPECT_EQ(rounded_to(s4, -9), -8);
  EXPECT_EQ(rounded_to(u4, 16), 15);
}

TEST(Types, TheEvenFourBitElementIsTheLowHalfOfItsByte) {
  std::uint8_t byte = 0;
  write_element(s4, &byte, 1, -2);
  write_element(s4, &byte, 0, 3);
  EXPECT_EQ(byte, 0xe3);
  EXPECT_EQ(read_element(u4, &byte, 1), 14);
}

TEST(Dims, RefusesANinthDimension) {
  Dims dims = Dims::filled(max_rank, 2);
  EXPECT_EQ(dims.product(), 256);
  EXPECT_THROW(dims.push_back(2), Error);
  EXPECT_EQ(to_string(dims.from(6)), "[2, 2]");
}

TEST(Layouts, GiveTheirStrides) {
  const Dims dims = {2, 3, 4, 5};
  EXPECT_EQ(row_major.strides_for(dims), Dims({60, 20, 5, 1}));
  EXPECT_EQ(channels_last.strides_for(dims), Dims({60, 1, 15, 3}));
  EXPECT_EQ(channels_last.strides_for({2, 3}), Dims({3, 1}));
  EXPECT_EQ(ordered({2, 3, 1, 0}).strides_for(dims), Dims({1, 2, 30, 6}));
  EXPECT_THROW(ordered({0, 1, 1, 2}).strides_for(dims), Error);
}

TEST(TensorSpecs, SpanTheirGapsButNotTheLastOne) {
  const TensorSpec spec{f16, {3, 4}, {10, 1}};
  EXPECT_EQ(spec.bytes(), 48);
  EXPECT_EQ(spec.offset_of(9), 21);
  EXPECT_EQ((TensorSpec{u4, {5}, {1}}).bytes(), 3);
  EXPECT_EQ((TensorSpec{f32, {5, 0}, {1, 1}}).bytes(), 0);
  EXPECT_EQ(TensorSpec().bytes(), 4);
}

TEST(TensorSpecs, AxesOfOneElementDoNotDecideTheLayout) {
  const TensorSpec grey{f32, {2, 1, 4, 5}, {20, 1, 5, 1}};
  EXPECT_TRUE(grey.has_layout(row_major));
  EXPECT_TRUE(grey.has_layout(channels_last));
  EXPECT_EQ(grey.axis_order(), Dims({0, 2, 3, 1}));
  EXPECT_FALSE((TensorSpec{f32, {2, 3, 4, 5}, {60, 1, 15, 3}}).has_layout(row_major));
}

TEST(Results, ThrowTheirErrorWhenReadAsAValue) {
  const Result<int> failed = Error(ErrorCode::device, "lost");
  EXPECT_STREQ(failed.error().what(), "lost");
  EXPECT_THROW(*failed, Error);
  EXPECT_EQ(*Result<int>(3), 3);
}

}  // namespace
}  // namespace keirin
