// Running sums, ranges, padding and the Fourier transform: values by hand, refusals and gradients.
#include "tests/graph/true_gradients.hpp"

namespace keirin::test {
namespace {

/// On every engine, the reference included.
void expect_of(const Dims& dims, const Numbers& input, const Model& model,
               const Numbers& expected) {
  Trial trial;
  const Tensor y = trial.output("y", model({trial.input("x", f32, dims, listed(input))}));
  expect_values(trial, y, expected, 1e-6);
}

std::vector<Scan> scans_of_axis(int axis, ReduceMode mode) {
  return {{mode, axis}, {mode, axis, true}, {mode, axis, false, true}, {mode, axis, true, true}};
}

TEST(Scan, GivesRunningTotalsInEitherDirection) {
  const auto expect = [](const Scan& options, const Numbers& input, const Numbers& expected) {
    expect_of({4}, input, [&](const Tensors& t) { return scan(t[0], options); }, expected);
  };
  expect({}, {1, 2, 3, 4}, {1, 3, 6, 10});
  expect({.exclusive = true}, {1, 2, 3, 4}, {0, 1, 3, 6});
  expect({.axis = -1, .reverse = true}, {1, 2, 3, 4}, {10, 9, 7, 4});
  expect({ReduceMode::product, 0, true, true}, {1, 2, 3, 4}, {24, 12, 4, 1});
  expect({.exclusive = true}, {1, NAN, 3, 4}, {0, 1, NAN, NAN});
}

TEST(Scan, HasTrueGradients) {
  for (const ReduceMode mode : {ReduceMode::sum, ReduceMode::product}) {
    for (const Scan& options : scans_of_axis(1, mode)) {
      expect_true_gradients({{2, 4, 2}}, [&](const Tensors& t) { return scan(t[0], options); });
    }
  }
}

TEST(Scan, TheGradientOfAProductIsRightAtZeros) {
  const auto gradient = [](const Scan& options) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {2, 4}, listed({2, 0, 3, 5, 2, 0, 3, 0}));
    const Tensor dx = trial.output("dx", trial.graph.gradients({{scan(x, options)}}, {x})[0]);
    return trial.run(trial.plan())[dx];
  };
  const std::vector<Scan> scans = scans_of_axis(1, ReduceMode::product);
  // Of a + ab + abc + abcd, of 1 + a + ab + abc, and of the same two from the other end.
  EXPECT_EQ(gradient(scans[0]), (Numbers{1, 38, 0, 0, 1, 8, 0, 0}));
  EXPECT_EQ(gradient(scans[1]), (Numbers{1, 8, 0, 0, 1, 8, 0, 0}));
  EXPECT_EQ(gradient(scans[2]), (Numbers{0, 45, 5, 4, 0, 0, 0, 4}));
  EXPECT_EQ(gradient(scans[3]), (Numbers{0, 15, 5, 4, 0, 0, 0, 4}));
}

TEST(Arange, CountsFromARunTimeStart) {
  const auto range = [](const Tensors& t) {
    return arange(slice(t[0], 0, 0, 1), slice(t[0], 0, 1, 2), 4);
  };
  expect_of({2}, {1, -0.5}, range, {1, 0.5, 0, -0.5});
}

TEST(TriangularMask, KeepsOneSideOfADiagonal) {
  const auto expect = [](double diagonal, bool upper, const Numbers& expected) {
    const auto mask = [&](const Tensors& t) {
      return triangular_mask(convert(t[0], s64), 2, 3, upper);
    };
    expect_of({}, {diagonal}, mask, expected);
  };
  expect(0, false, {1, 0, 0, 1, 1, 0});
  expect(1, true, {0, 1, 1, 0, 0, 1});
  expect(-1, false, {0, 0, 0, 1, 0, 0});
  expect(1e30, false, {1, 1, 1, 1, 1, 1});
  expect(-1e30, false, {0, 0, 0, 0, 0, 0});
  expect(1e30, true, {0, 0, 0, 0, 0, 0});
}

TEST(Pad, TakesItsValueInAnyTypeOfNumber) {
  const auto expect_padded_with = [](auto value, Type type) {
    Trial trial;
    const Tensor x = trial.input("x", type, {1}, all_equal(0));
    const Tensor y = trial.output("y", pad(x, {.before = {1}, .after = {0}, .value = value}));
    expect_values(trial, y, {static_cast<double>(value), 0});
  };
  expect_padded_with(std::uint8_t{200}, u8);
  expect_padded_with(4'000'000'000U, u32);
  expect_padded_with(std::uint64_t{1} << 63, u64);
  expect_padded_with(std::int8_t{-3}, s8);
  expect_padded_with(true, boolean);
  expect_padded_with(0.5F, f32);
  expect_padded_with(0.25L, f64);
  enum Token : std::uint8_t { blank = 7 };
  expect_padded_with(blank, s32);
  expect_padded_with(std::integral_constant<int, -2>(), s32);
  EXPECT_EQ(std::get<std::int64_t>(PadOptions{.value = {}}.value), 0);
}

TEST(Pad, HasTrueGradientsInEachMode) {
  using enum PadMode;
  for (const PadMode mode : {constant, edge, reflect, wrap}) {
    expect_true_gradients(
        {{4, 2, 1}}, [&](const Tensors& t) { return pad(t[0], {{2, 5, 1}, {-1, 1, 2}, mode, 3}); });
  }
}

TEST(RealFft, GivesBinsAndTakesThemBack) {
  const auto forward = [](const Tensors& t) { return rfft(t[0]); };
  expect_of({4}, {1, 2, 3, 4}, forward, {10, 0, -2, 2, -2, 0});
  expect_of({3}, {1, 2, 3}, forward, {6, 0, -1.5, std::sqrt(0.75)});
  expect_of({2, 1}, {5, 7}, forward, {5, 0, 7, 0});
  const auto inverse = [](const Tensors& t) { return irfft(t[0], 4); };
  expect_of({3, 2}, {10, NAN, -2, 2, -2, 9}, inverse, {1, 2, 3, 4});
}

TEST(RealFft, HasTrueGradients) {
  for (const std::int64_t length : {1, 2, 5, 6}) {
    expect_true_gradients({{2, length}}, [](const Tensors& t) { return rfft(t[0]); });
    expect_true_gradients({{2, length / 2 + 1, 2}},
                          [&](const Tensors& t) { return irfft(t[0], length); });
  }
}

TEST(Sequences, RefuseBadArguments) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {2, 3});
  const Tensor one = graph.input("one", s64, {});
  EXPECT_REFUSED("has no axis 2", scan(x, {.axis = 2}));
  EXPECT_REFUSED("needs the mode sum or product", scan(x, {ReduceMode::max}));
  EXPECT_REFUSED("the step \"x\" [2, 3] must have one element", arange(one, x, 3));
  EXPECT_REFUSED("the count must not be negative", arange(one, one, -1));
  EXPECT_REFUSED("more than 2^56 elements", arange(one, one, INT64_MAX));
  EXPECT_REFUSED("is f32, not an integer", triangular_mask(x, 2, 2));
  EXPECT_REFUSED("has a negative dimension", triangular_mask(one, INT64_MIN, 2));
  EXPECT_REFUSED("a margin has 0 to 2^56 elements", pad(x, {{0, INT64_MAX}, {}, PadMode::wrap}));
  EXPECT_REFUSED("has no axis -1", rfft(one));
  EXPECT_REFUSED("more than 8 axes", rfft(reshape(x, {1, 1, 1, 1, 1, 1, 2, 3})));
  EXPECT_REFUSED("the length must be positive", irfft(x, 0));
  EXPECT_REFUSED("for a length of 3, \"x\" [2, 3] must end in [2, 2]", irfft(x, 3));
}

TEST(Sequences, RefuseBadProblems) {
  const auto parse = [](const std::string& text) {
    return Problem::parse(text + "/result(dims=4,access=written)");
  };
  EXPECT_REFUSED("needs the mode edge", parse("pad(before=1,after=1,mode=constant)/x(dims=2)"));
  EXPECT_REFUSED("got -1", parse("pad(before=-1,after=0,mode=wrap)/x(dims=5)"));
  EXPECT_REFUSED("needs an entry for each axis", parse("pad(before=1,mode=wrap)/x(dims=3)"));
  EXPECT_REFUSED("must both be f32", parse("arange(count=4)/start(type=s32)/step"));
  EXPECT_REFUSED("must be floats", parse("real_fft(length=4)/x(type=s8,dims=4)"));
}

}  // namespace
}  // namespace keirin::test
