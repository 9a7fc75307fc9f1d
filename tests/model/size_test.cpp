// Symbolic sizes, and the values that a trace can read.
#include "tests/model/models.hpp"
#include "tests/support/dice.hpp"

namespace keirin::test {
namespace {

Tensor shape_of(Trace& trace, const Tensor& x) { return trace.tensor_of(x.shape()); }

Tensor integers(Trace& trace, const std::vector<std::int64_t>& values) {
  return trace.graph().constant("", s64, {std::ssize(values)}, values.data());
}

template <class Number>
Number random_expression(Dice& dice, Number a, Number b, int depth) {
  if (depth == 0) return dice.pick<Number>({a, b, a, b, dice.between(-6, 9)});
  const Number left = random_expression(dice, a, b, depth - 1);
  const Number right = random_expression(dice, a, b, dice.between(0, depth - 1));
  const int choice = dice.between(0, 6);
  if (choice < 2) return choice == 0 ? left + right : left - right;
  if (choice < 4) return left * right;
  if (choice == 4) return std::min(left, right);
  if (right == 0) return left;
  Number quotient = left / right;
  if constexpr (std::integral<Number>) quotient -= left % right != 0 && (left < 0) != (right < 0);
  return choice == 5 ? quotient : left - quotient * right;
}

TEST(Sizes, RandomExpressionsAgreeWithIntegers) {
  for (const std::uint64_t seed : seeds(300)) {
    CountedStage stage([&](Trace& trace, const Tensor& x) {
      Dice dice(seed);
      return trace.tensor_of(Shape{random_expression(dice, x.shape()[0], x.shape()[1], 3)});
    });
    Dice sizes(~seed);
    for (int call = 0; call < 6; ++call) {
      const Dims dims = {sizes.between(0, 12), sizes.between(2, 12)};
      Dice dice(seed);
      ASSERT_THAT(values_of(stage(whole_numbers(dims))),
                  ElementsAre(random_expression(dice, dims[0], dims[1], 3)))
          << "seed " << seed << " at " << to_string(dims);
    }
  }
}

TEST(Sizes, CancelWhereTheyCan) {
  CountedStage([](Trace& /*trace*/, const Tensor& x) {
    const Size a = x.shape()[0];
    const Size b = x.shape()[1];
    for (const Size size : {a * (b + 1) * 384 / (12 * a * b + 12 * a), (a + 32) - a,
                            (a + 63) / 2 - (a - 1) / 2, (64 * a + 32) % 64}) {
      EXPECT_TRUE(size.is_fixed());
      EXPECT_EQ(size.hint(), 32);
    }
    EXPECT_FALSE((a / 2 * 2 - a).is_fixed());
    return x;
  })(whole_numbers({6, 5}));
}

TEST(Sizes, AComparisonGivesAGraphForEachAnswer) {
  CountedStage stage(
      [](Trace& /*trace*/, const Tensor& x) { return slice(x, 0, 0, x.shape()[0] > 10 ? 2 : 1); });
  for (const std::int64_t length : {5, 10, 11, 40, 7}) {
    EXPECT_EQ(stage(whole_numbers({length})).spec.dims, Dims{length > 10 ? 2 : 1});
  }
  EXPECT_EQ(stage.traces, 2);
}

TEST(Sizes, RefuseToOverflowAndToOutliveTheirTrace) {
  std::optional<Tensor> escaped;
  CountedStage stage([&](Trace& trace, const Tensor& x) {
    escaped = x;
    Size power = x.shape()[0];
    for (int step = 0; step < 4; ++step) power *= power;
    return trace.tensor_of(Shape{power});
  });
  EXPECT_THAT(values_of(stage(whole_numbers({2}))), ElementsAre(65536));
  EXPECT_REFUSED("does not fit in 64 bits", stage(whole_numbers({100})));
  EXPECT_THAT(values_of(stage(whole_numbers({3}))), ElementsAre(43046721));
  EXPECT_REFUSED("after its trace has ended", escaped->dims());
  EXPECT_REFUSED("belongs to another graph", Graph().input("x", f32, escaped->shape()));
}

TEST(KnownValues, ShapeArithmeticOnTensorsStaysSymbolic) {
  CountedStage stage([](Trace& trace, const Tensor& x) {
    const Tensor rows = reduce(slice(shape_of(trace, x), 0, 0, 2), {ReduceMode::product, {0}});
    const Tensor last = gather(shape_of(trace, x), integers(trace, {-1}));
    const std::vector<Size> sizes = trace.sizes_in(concat({last, rows}, 0));
    return reshape(x, Shape(sizes));
  });
  EXPECT_EQ(stage(whole_numbers({3, 4, 5})).spec.dims, (Dims{5, 12}));
  EXPECT_EQ(stage(whole_numbers({7, 2, 9})).spec.dims, (Dims{9, 14}));
  EXPECT_EQ(stage.traces, 1);
  EXPECT_EQ(stage.plan->steps().size(), 1);
}

TEST(KnownValues, ArithmeticInFloatsRoundsAsTheKernelsDo) {
  CountedStage stage([](Trace& trace, const Tensor& x) {
    const Tensor scaled = linear(convert(shape_of(trace, x), f32), 0.7F);
    const Tensor size = convert(pointwise({Function::floor}, {scaled}), s64);
    return slice(x, 0, 0, trace.sizes_in(size)[0]);
  });
  // In f64, 0.7F times 10 and 30 would fall just short of 7 and 21.
  for (const auto& [length, kept] : {std::pair{9, 6}, {10, 7}, {30, 21}, {31, 21}}) {
    EXPECT_EQ(stage(whole_numbers({length})).spec.dims, Dims{kept});
  }
  EXPECT_EQ(stage.traces, 1);
}

TEST(KnownValues, AKernelGivesSeveralSizesAtOnce) {
  CountedStage stage([](Trace& trace, const Tensor& x) {
    return trace.tensor_of(trace.sizes_in(scan(shape_of(trace, x))));
  });
  EXPECT_THAT(values_of(stage(whole_numbers({2, 3, 4}))), ElementsAre(2, 5, 9));
  EXPECT_THAT(values_of(stage(whole_numbers({7, 2, 3}))), ElementsAre(7, 9, 12));
  EXPECT_EQ(stage.traces, 1);
}

TEST(KnownValues, IntegersWrapAndDivideByZeroAsTheKernelsDo) {
  CountedStage stage([](Trace& trace, const Tensor& x) {
    const Tensor length = shape_of(trace, x);
    const Tensor byte = convert(convert(length, u8), s64);
    const Tensor quotient =
        pointwise({Function::floor_div}, {length, length - integers(trace, {4})});
    return trace.tensor_of(trace.sizes_in(concat({byte, quotient}, 0)));
  });
  EXPECT_THAT(values_of(stage(whole_numbers({6}))), ElementsAre(6, 3));
  EXPECT_THAT(values_of(stage(whole_numbers({300}))), ElementsAre(44, 1));
  EXPECT_THAT(values_of(stage(whole_numbers({4}))), ElementsAre(4, 0));
  EXPECT_THAT(values_of(stage(whole_numbers({3}))), ElementsAre(3, -3));
}

TEST(KnownValues, TheElementsOfASmallInputBecomeSizesOnceTheyChange) {
  CountedStage stage([](Trace& trace, const Tensor& x) {
    return slice(x, 0, 0, trace.sizes_in(trace.inputs()[1])[0]);
  });
  for (const std::int64_t count : {3, 5, 8, 2, 3}) {
    const Array y = stage({whole_numbers({9}), array_of(s32, {1}, all_equal(count))});
    EXPECT_EQ(values_of(y), values_of(whole_numbers({count})));
  }
  EXPECT_EQ(stage.traces, 2);
  EXPECT_REFUSED("0..10 is not within",
                 stage({whole_numbers({9}), array_of(s32, {1}, all_equal(10))}));
}

TEST(KnownValues, ALargeInputIsNeverRead) {
  CountedStage stage(
      [](Trace& trace, const Tensor& x) { return trace.tensor_of(trace.sizes_in(argmax(x))); });
  EXPECT_REFUSED("depends on the values of \"x\" [2000]", stage(whole_numbers({2000})));
}

TEST(KnownValues, AScaleThatFollowsFromAFixedSizeIsAConstantThatRulesSee) {
  CountedStage stage(
      [](Trace& trace, const Tensor& x) {
        const Tensor size = convert(slice(shape_of(trace, x), 0, 3, 4), f32);
        const Tensor root = pointwise({Function::sqrt}, {size});
        EXPECT_EQ(trace.constant_in(root), 4);
        EXPECT_EQ(trace.constant_in(slice(shape_of(trace, x), 0, 2, 3)), std::nullopt);
        return matmul(softmax(matmul(x, transpose(x, {0, 1, 3, 2})) / root), x);
      },
      {2});
  stage(whole_numbers({1, 2, 5, 16}));
  ASSERT_EQ(stage.plan->steps().size(), 1);
  EXPECT_EQ(stage.plan->steps()[0].problem.as<Attention>().scale, 0.25);
}

}  // namespace
}  // namespace keirin::test
