// A graph gives what computing each of its nodes in turn would, on every engine that accepts it.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/kernels/host_gpu.hpp"
#include "tests/support/refusal.hpp"
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

using enum Function;
using Numbers = std::vector<double>;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Every candidate of a runtime whose tag has this part. The device may lack an engine.
void run_candidates_of(const Runtime& runtime, const std::string& part, const Trial& trial,
                       std::vector<Outcome>& outcomes) try {
  for (const Candidate& candidate : runtime.candidates(trial.graph, {.keep = {part}})) {
    outcomes.push_back(trial.run(runtime.plan(trial.graph, candidate)));
  }
} catch (const Error& error) {
  if (error.code() != ErrorCode::unsupported) throw;
}

class AsWritten : public testing::Test {
 protected:
  Tensor given(const Numbers& values, Type type = f32) {
    return trial.input("", type, {std::ssize(values)}, listed(values));
  }
  Tensor number(double value, Type type = f32) {
    return trial.constant("", type, {}, all_equal(value));
  }
  Tensor filled(const Dims& dims, double value, Type type = f32) {
    return trial.input("", type, dims, all_equal(value));
  }

  /// Calls `check` with the result of each engine, and starts a new graph.
  void for_each_result(const Tensor& value, const std::function<void(const Numbers&)>& check,
                       const OutputOptions& options = {}) {
    const Tensor output = trial.output("", value, {}, options);
    std::vector<Outcome> outcomes = trial.run_every_candidate(3);
    if (uses_host_gpu) run_candidates_of(host_gpu_runtime(), "cuda", trial, outcomes);
#ifdef KEIRIN_HAS_ONEDNN
    static const Runtime with_onednn = [] {
      Runtime made({.threads = 1});
      made.load_plugin("onednn");
      return made;
    }();
    if (uses_onednn) run_candidates_of(with_onednn, "onednn", trial, outcomes);
#endif
    tags.clear();
    for (const Outcome& outcome : outcomes) {
      SCOPED_TRACE(outcome.tag);
      EXPECT_EQ(outcome.faults, "");
      check(outcome[output]);
      tags += outcome.tag + '\n';
    }
    trial = {};
  }

  /// With no tolerance, the sign of a zero counts too.
  void expect(const Tensor& value, const Numbers& wanted, double tolerance = 0) {
    for_each_result(value, [&](const Numbers& found) {
      ASSERT_THAT(found, testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), wanted));
      for (std::size_t at = 0; tolerance == 0 && at < found.size(); ++at) {
        EXPECT_TRUE(std::isnan(found[at]) || std::signbit(found[at]) == std::signbit(wanted[at]));
      }
    });
  }

  Trial trial;
  std::string tags;  ///< Of the last graph's runs.
  bool uses_host_gpu = true;
  bool uses_onednn = true;
};

Tensor of(Function function, const Tensor& x) { return pointwise({function}, {x}); }
Tensor of(Function function, const Tensor& a, const Tensor& b) {
  return pointwise({function}, {a, b});
}

// Floats ----------------------------------------------------------------------------------------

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
  uses_onednn = false;  // Its norms are only within the tolerance.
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

TEST_F(AsWritten, AChainOfF32StepsIsF32WhateverItEndsIn) {
  expect(keirin::convert(of(trunc, given({0.7}) * number(10)), s64), {7});
  expect(keirin::convert(given({0.7}) * number(10), f64), {7});
  expect(keirin::convert(of(logistic, given({0}, f64)), s64), {0});
  EXPECT_THAT(tags, testing::HasSubstr("cpu.pointwise"));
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

// Integers --------------------------------------------------------------------------------------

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
  EXPECT_THAT(tags, testing::HasSubstr("cpu.matmul.integers"));
  expect(conv(filled({1, 2, 1}, 4097, s32), filled({1, 2, 1}, 4097, s32)), {2 * 16785409});
  expect(reduce(filled({3}, 0x1p30 + 1, s32), {ReduceMode::sum, {0}}), {3 * (0x1p30 + 1)});
  EXPECT_THAT(tags, testing::HasSubstr("cpu.reduce.integers"));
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
  EXPECT_THAT(tags, testing::HasSubstr("cuda"));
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

// Windows and masks -----------------------------------------------------------------------------

/// A 3x3 convolution of an image of 24x24 in four groups, which Winograd would take as one.
class Windows : public AsWritten {
 protected:
  static constexpr std::int64_t side = 24;
  static constexpr std::int64_t channels = 32;

  Windows() { uses_host_gpu = false; }

  /// `pixel(channel, row, column)`.
  Tensor image(const std::function<double(int, int, int)>& pixel) {
    const auto values = [=](std::int64_t at) {
      return pixel(at / side / side, at / side % side, at % side);
    };
    return trial.input("", f32, {1, channels, side, side}, values, channels_last);
  }

  /// `holds(value, channel, row, column)`.
  void expect_each(const Tensor& y, const std::function<bool(double, int, int, int)>& holds,
                   const OutputOptions& options = {}) {
    const std::int64_t width = y.dims().back();
    const auto check = [&](const Numbers& found) {
      std::int64_t wrong = 0;
      for (std::int64_t at = 0; at < std::ssize(found); ++at) {
        wrong += holds(found[at], at / width / width, at / width % width, at % width) ? 0 : 1;
      }
      EXPECT_EQ(wrong, 0);
    };
    for_each_result(y, check, options);
    EXPECT_THAT(tags, testing::HasSubstr("winograd"));
  }
};

TEST_F(Windows, AValueThatIsNotFiniteOrWouldOverflowStaysInItsWindows) {
  for (const double odd : {nan, inf, 3e38}) {
    for (const int form : {0, 1, 2}) {
      const std::int64_t groups = form == 0 ? 1 : 8;
      const Tensor x =
          image([=](int c, int h, int w) { return c == 1 && h == 9 && w == 9 ? odd : 0.5; });
      const Tensor w =
          trial.constant("", f32, {channels, channels / groups, 3, 3}, uniform(0.1, 0.9));
      const ConvOptions options = {.padding = {1, 1}, .groups = groups};
      const Tensor y = form == 1 ? conv_transposed(x, w, options) : conv(x, w, options);
      const auto holds = [&](double value, int c, int h, int column) {
        const bool sees_it =
            c < channels / groups && std::abs(h - 9) <= 1 && std::abs(column - 9) <= 1;
        if (!sees_it) return value > 0 && value < 200;
        return std::isnan(odd)   ? std::isnan(value)
               : std::isinf(odd) ? value == inf
                                 : value > 1e37 && value < inf;
      };
      if (form < 2) {
        expect_each(y, holds);
      } else {
        const Tensor residual = image([](int, int, int) { return 1; });
        expect_each(y + residual, holds, {.alias = residual});
      }
    }
  }
}

TEST_F(Windows, SumsOfWholeNumbersAreExact) {
  const auto in_hole = [](int at) { return at >= 5 && at < 18; };
  const auto mask = [&] {
    return image([=](int, int h, int w) { return !(in_hole(h) && in_hole(w)); });
  };
  const auto is_inside = [&](int h, int w) {
    return in_hole(h - 1) && in_hole(h + 1) && in_hole(w - 1) && in_hole(w + 1);
  };
  const Tensor ones = trial.constant("", f32, {channels, channels, 3, 3}, all_equal(1));
  expect_each(of(gt, conv(mask(), ones, {.padding = {1, 1}}), number(0)),
              [&](double value, int, int h, int w) { return value == !is_inside(h, w); });

  // One whole channel among others, in weights that may change.
  const auto weight = [](std::int64_t at) { return at / (9 * channels) == 5 ? 1 : 0.3; };
  expect_each(
      conv(mask(), trial.input("", f32, {channels, channels, 3, 3}, weight), {.padding = {1, 1}}),
      [](double value, int c, int, int) { return c != 5 || value == std::round(value); });
}

TEST_F(Windows, TheWeightGradientIsExactOnWholeNumbersAndKeepsANaNToItsTaps) {
  const auto gradient = [&](const Tensor& x, const Tensor& dy) {
    return conv_weight_gradient(x, dy, {channels, channels, 3, 3}, {.padding = {1, 1}});
  };
  const auto whole = [&] {
    return image([](int c, int h, int w) { return (c + 3 * h + 5 * w) % 7; });
  };
  expect_each(gradient(whole(), whole()),
              [](double value, int, int, int) { return value == std::round(value); });
  const Tensor x = image([](int c, int h, int w) { return c == 0 && h + w == 0 ? nan : 0.5; });
  expect_each(gradient(x, image([](int, int, int) { return 0.25; })),
              [](double value, int c, int h, int w) {
                return std::isnan(value) == (c % channels == 0 && h < 2 && w < 2);
              });
}

TEST_F(AsWritten, AScoreThatASelectionDropsIsNeverRead) {
  for (const double odd : {nan, inf, 3e38}) {
    for (const double fill : {-inf, lowest_of(f32), -1e30}) {
      const Tensor scores = matmul(filled({1, 1}, 2), reshape(given({1, odd}), {1, 2}));
      const Tensor weights = softmax(keirin::select(given({1, 0}, boolean), scores, number(fill)));
      expect(matmul(weights, reshape(given({5, 7}), {2, 1})), {5});
      EXPECT_THAT(tags, testing::HasSubstr("cpu.attention"));
    }
  }
}

TEST_F(AsWritten, ASoftmaxThatIsNotDefinedGivesWhatTheGraphSpeltOut) {
  const auto attended = [&](double query, const std::function<Tensor(const Tensor&)>& weigh,
                            double value = 7) {
    const Tensor scores = matmul(filled({1, 1}, query), filled({1, 2}, 1));
    return matmul(weigh(scores), reshape(given({5, value}), {2, 1}));
  };
  const auto plain = [](const Tensor& scores) { return softmax(scores); };
  const auto lenient = [](const Tensor& scores) {
    return softmax(scores, {.form = SoftmaxForm::inf_as_zero});
  };
  const auto guarded = [&](const Tensor& scores) {
    const Tensor weights = softmax(scores);
    return keirin::select(of(ne, weights, weights), number(0), weights);
  };
  expect(attended(-inf, plain), {nan});
  expect(attended(-inf, lenient), {0});
  expect(attended(nan, lenient), {nan});
  expect(attended(nan, guarded), {0});
  expect(attended(nan, guarded, inf), {nan});
  EXPECT_THAT(tags, testing::HasSubstr("cpu.attention"));
}

/// Attention and its gradients, where the keys from `first_odd` on hold `odd` in key and value.
struct Hidden {
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t first_odd;
  Type mask_type;
  double fill;  ///< 0 leaves the hiding to a causal mask.

  static constexpr std::int64_t size = 9;

  Tensor result(Trial& trial, double odd, int which) const {
    const auto with_odd = [&](std::uint64_t seed) {
      const auto values = [=, *this, usual = uniform(-1, 1, seed)](std::int64_t at) {
        return is_odd(at / size) && odd != 0 ? odd : usual(at);
      };
      return trial.input("", f32, {1, 1, keys, size}, values);
    };
    const Tensor query = trial.input("", f32, {1, 1, queries, size}, uniform(-1, 1));
    const std::vector<Tensor> inputs = {query, with_odd(2), with_odd(3)};
    AttentionOptions options = {.causal = Causal::top_left};
    if (fill != 0) {
      const auto entry = [*this](std::int64_t key) {
        return mask_type == boolean ? !is_odd(key) : is_odd(key) ? fill : 0;
      };
      options = {.mask = trial.input("", mask_type, {keys}, entry)};
    }
    const Tensor y = attention(query, inputs[1], inputs[2], options).y;
    return which == 0 ? y : trial.graph.gradients({{y}}, {inputs[which - 1]})[0];
  }

  /// A mask hides the first keys, so that a whole block of them may come before any that is seen.
  bool is_odd(std::int64_t key) const { return (key >= first_odd) == (fill == 0); }
};

TEST_F(AsWritten, NothingOfAHiddenKeyOrValueGetsThrough) {
  for (const Hidden& hidden : {Hidden{3, 40, 17, boolean, 1},
                               {30, 40, 17, f32, -inf},
                               {1, 2100, 2090, f32, -1e30},
                               {14, 700, 690, bf16, lowest_of(bf16)}}) {
    for (const int which : {0, 1, 2, 3}) {
      Numbers clean;
      for_each_result(hidden.result(trial, 0, which), [&](const Numbers& found) { clean = found; });
      for (const double odd : {nan, inf, 3e38})
        expect(hidden.result(trial, odd, which), clean, 1e-5);
    }
  }
}

TEST_F(AsWritten, ALaterValueDoesNotReachAnEarlierCausalQuery) {
  for (const std::int64_t length : {8, 40}) {
    const Hidden causal{length, length, 5, f32, 0};
    for (const int which : {0, 1}) {
      for_each_result(causal.result(trial, nan, which), [](const Numbers& found) {
        for (std::size_t at = 0; at < found.size(); ++at) {
          ASSERT_EQ(std::isnan(found[at]), at / Hidden::size >= 5) << at;
        }
      });
    }
  }
}

// Positions -------------------------------------------------------------------------------------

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
