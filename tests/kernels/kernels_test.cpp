// The GPU kernels, run by the host, on what random problems are too small or too tame to reach.
// tests/conformance has those.
#include <cmath>

#include "engines/cuda/kernels/device/vector.hpp"
#include "engines/cuda/kernels/space.hpp"
#include "tests/kernels/host_gpu.hpp"
#include "tests/support/functions.hpp"
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

namespace kernels = cuda_plugin::kernels;

constexpr std::array all_types = {f32, f64, bf16, f16, f8_e5m2, f8_e4m3, s64, s32, s8, u8, s4, u4};

Outcome run(const Trial& trial) { return trial.run(host_gpu_runtime().plan(trial.graph)); }

std::string faults_on_gpu(const Trial& trial) {
  const Outcome outcome = run(trial);
  return faults_of(outcome, trial.expectations(outcome.plan));
}

/// Uniform values, but for `special` at every position that is a multiple of `period`.
Values sprinkled(double special, std::int64_t period) {
  return [=, usual = uniform(-3, 3)](std::int64_t at) { return at % period ? usual(at) : special; };
}

TEST(Divisor, AgreesWithDivisionAroundEveryPowerOfTwo) {
  std::vector<std::int64_t> numbers = {3, 7, 49, 1'000'003, 6'700'417};
  for (int power = 0; power <= 56; ++power) {
    for (const int nearby : {-1, 0, 1}) numbers.push_back((std::int64_t{1} << power) + nearby);
  }
  for (const std::int64_t divisor : numbers) {
    if (divisor == 0) continue;
    const kernels::Divisor by(divisor);
    for (const std::int64_t number : numbers) {
      const std::int64_t multiple = number / divisor * divisor;
      for (const std::int64_t dividend :
           {number, multiple, std::max<std::int64_t>(multiple - 1, 0)})
        ASSERT_EQ(by.quotient(dividend), dividend / divisor) << dividend << " / " << divisor;
    }
  }
}

TEST(View, FindsTheLastElementsOfTensorsOnBothSidesOfThirtyTwoBits) {
  for (const std::int64_t batch : {1, 2, 3, 5, 100'000}) {
    const Dims dims = {batch, 77, 4001, 3001};
    const TensorSpec spec{u8, dims, channels_last.strides_for({batch, 80, 4001, 3001})};
    const kernels::Space space{dims, {0, 1, 2, 3}};
    const kernels::View view = space.view({0, u8, spec.strides});
    for (std::int64_t back = 1; back < spec.elements(); back = back * 3 + 1) {
      const std::int64_t position = spec.elements() - back;
      ASSERT_EQ(view.offset(position), spec.offset_of(position)) << position;
    }
  }
}

TEST(Conversion, EveryCodeOfTheNarrowFloatsAndEveryTieBetweenTwoIsAsTheLibraryHasIt) {
  for (const Type type : {bf16, f16, f8_e5m2, f8_e4m3}) {
    double previous = 0;
    for (int code = 0; code < 1 << bits_of(type); ++code) {
      const double value = read_element(type, &code, 0);
      ASSERT_THAT(kernels::read_any(type, &code, 0), testing::NanSensitiveDoubleEq(value));
      if (bits_of(type) == 8) {
        ASSERT_THAT(double{kernels::from_f8(type, code)}, testing::NanSensitiveDoubleEq(value));
      }
      const double tie = (previous + value) / 2;
      for (const double near : {value, tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie)}) {
        int ours = 0;
        int expected = 0;
        kernels::write_any(type, &ours, 0, near);
        write_element(type, &expected, 0, near);
        ASSERT_EQ(ours, expected) << near << " as " << name_of(type);
      }
      previous = value;
    }
  }
}

TEST(Conversion, RoundsAndSaturatesBetweenAllTypes) {
  const std::vector<double> values = {0,   -0.5, 1.5, 2.5,  -7.5,  15.5, 127.5,      -128.5,
                                      256, 465,  1e5, 3e9,  -3e9,  1e19, 16'777'217, 65519,
                                      inf, -inf, nan, 1e-7, 1e300, -1,   2147483647, -1e19};
  for (const Type from : all_types) {
    for (const Type to : all_types) {
      Trial trial;
      trial.output("y", convert(trial.input("x", from, {std::ssize(values)}, listed(values)), to));
      EXPECT_EQ(faults_on_gpu(trial), "") << name_of(from) << " to " << name_of(to);
    }
  }
}

TEST(Copy, ATranspositionKeepsEveryBit) {
  for (const Type type : {f32, f16, bf16, f8_e4m3, s32, s64}) {
    Graph graph;
    const Tensor x = graph.input("x", type, {72, 131});
    const Tensor y = graph.output("y", transpose(x, {1, 0}), row_major);
    const int size = bits_of(type) / 8;
    std::vector<std::uint8_t> from(72 * 131 * size);
    std::vector<std::uint8_t> to(from.size());
    std::vector<std::uint8_t> expected(from.size());
    const Values bytes = uniform(0, 256);
    for (int at = 0; at < std::ssize(from); ++at) {
      from[at] = static_cast<std::uint8_t>(bytes(at));
      expected[(at / size % 131 * 72 + at / size / 131) * size + at % size] = from[at];
    }
    host_gpu_runtime().plan(graph).run({{x, from.data()}, {y, to.data()}});
    EXPECT_TRUE(to == expected) << name_of(type);
  }
}

TEST(Copy, ALayoutChangesUnderAnEpilogueWhateverTheAlignment) {
  for (const auto& [from, to] : {std::pair(row_major, channels_last), {channels_last, row_major}}) {
    for (const int skew : {0, 1}) {
      Trial trial;
      trial.skew = skew;
      const auto x = trial.input("x", f16, {2, 80, 9, 8}, uniform(-1, 1), from);
      trial.output("y", relu(x + trial.input("bias", f32, {80, 1, 1}, uniform(-1, 1))), to);
      EXPECT_EQ(faults_on_gpu(trial), "");
    }
  }
}

TEST(Chain, EveryFunctionInEveryFormHoldsAtItsEdges) {
  const std::vector<double> values = {0,  1e-6, -1e-6, 0.25, 0.5, -0.5, 1,    -1,  1.5, 2.5,  -3, 9,
                                      -9, 30,   -30,   87,   -87, 200,  -200, 1e5, inf, -inf, nan};
  const std::int64_t count = std::ssize(values);
  for (const Function function : functions_of(f32)) {
    std::vector<Form> forms = {Form::value};
    if (arity_of(function) == 1) forms.push_back(Form::derivative);
    if (function <= Function::sqrt || function == Function::clip_open)
      forms.push_back(Form::derivative_from_result);
    for (const Form form : forms) {
      for (const Type type : {f32, f64}) {
        Trial trial;
        std::vector<Tensor> arguments;
        for (const Dims& dims : {Dims{count}, {count, 1}, {count}}) {
          if (std::ssize(arguments) < arity_of(function))
            arguments.push_back(trial.input("", type, dims, listed(values)));
        }
        const double alpha = arguments.size() == 1 ? 0.25 : 0;
        trial.output("y", pointwise({function, alpha, 6 * alpha, form}, arguments));
        EXPECT_EQ(faults_on_gpu(trial), "")
            << name_of(function) << " in form " << static_cast<int>(form) << ", " << name_of(type);
      }
    }
  }
}

TEST(Chain, MoreOperandsThanAFusedKernelHasRoomForStillRun) {
  Trial trial;
  Tensor sum = softmax(trial.input("x", f32, {3, 40}, uniform(-1, 1)));
  for (int term = 0; term < 12; ++term) sum = sum + trial.input("", f32, {40}, uniform(1, 2, term));
  trial.output("y", sum);
  EXPECT_EQ(faults_on_gpu(trial), "");
}

TEST(Gather, AnIndexOutsideTheAxisReadsNothingAndFailsTheNextRun) {
  for (const Type type : {f16, s64}) {
    Trial trial;
    const auto x = trial.input("x", type, {2, 2}, listed({1, 2, 3, 4}));
    const auto indices = trial.input("indices", s64, {4}, listed({2, -1, -3, 0x1p32}));
    const auto y = trial.output("y", gather(x, indices, 0));
    EXPECT_THAT(run(trial)[y], ElementsAre(0, 0, 3, 4, 0, 0, 0, 0));
    EXPECT_REFUSED("of an earlier run is outside its axis", run(trial));
  }
}

TEST(Pad, FillsMarginsThatAreManyTimesAsLongAsTheAxis) {
  for (const PadMode mode : {PadMode::edge, PadMode::reflect, PadMode::wrap}) {
    for (const Type type : {f32, f16, s64, u4}) {
      Trial trial;
      const auto x = trial.input("x", type, {20, 1, 3}, uniform(0, 15));
      trial.output("y", pad(x, {{25, 1, 2}, {3, 1, 150}, mode}));
      EXPECT_EQ(faults_on_gpu(trial), "") << name_of(type);
    }
  }
}

/// A warp's share, a block's, and too long for a block; and the same across the innermost axis.
const std::vector<std::pair<Dims, Layout>> long_rows = {
    {{5, 768}, row_major},   {{300, 130}, row_major},      {{3, 8192}, row_major},
    {{3, 20011}, row_major}, {{43, 900}, ordered({1, 0})}, {{264, 70}, ordered({1, 0})}};

TEST(Softmax, LongRowsKeepTheRulesForInfinitiesAndNaN) {
  for (const auto& [dims, layout] : long_rows) {
    const std::int64_t length = dims[1];
    const auto values = [=, usual = sprinkled(-inf, 5)](std::int64_t at) {
      return at < length ? -inf : at == length + 7 ? (length % 4 ? nan : inf) : usual(at) * 9;
    };
    for (const auto form : {SoftmaxForm::plain, SoftmaxForm::log, SoftmaxForm::inf_as_zero}) {
      Trial trial;
      trial.output("y", softmax(trial.input("x", f32, dims, values, layout), {1, form}));
      EXPECT_EQ(faults_on_gpu(trial), "") << to_string(dims);
    }
  }
}

TEST(Norm, ALargeMeanDoesNotDestroyTheVarianceOfALongRow) {
  for (const auto& [dims, layout] : long_rows) {
    Trial trial;
    const auto x = trial.input("x", f32, dims, uniform(9999, 10001), layout);
    const NormResult result = norm(x, {NormKind::Family::layer, 1}, {});
    trial.output("y", result.y);
    const auto variance = trial.output("variance", result.variance);
    EXPECT_EQ(faults_on_gpu(trial), "") << to_string(dims);
    EXPECT_THAT(run(trial)[variance], Each(testing::DoubleNear(1.0 / 3, 0.15)));
  }
}

TEST(Norm, GroupsAndBatchesAreSplitOverBlocksInBothLayouts) {
  using enum NormKind::Family;
  for (const Layout& layout : {channels_first, channels_last}) {
    for (const NormKind& kind : {NormKind{group, 4}, NormKind{batch}}) {
      Trial trial;
      const auto x = trial.input("x", f16, {2, 40, 24, 24}, uniform(-1, 3), layout);
      const NormResult result = norm(x, kind, {trial.input("scale", f32, {40}, uniform(1, 2))});
      trial.output("y", relu(result.y));
      trial.output("mean", *result.mean);
      EXPECT_EQ(faults_on_gpu(trial), "");
    }
  }
}

TEST(Reduce, ASumThatIsSplitCountsEachElementOnce) {
  Trial trial;
  const auto x = trial.input("x", f32, {2, 300'001}, [](std::int64_t at) { return at % 3; });
  const auto y = trial.output("y", reduce(x, {ReduceMode::sum, {1}}));
  EXPECT_THAT(run(trial)[y], ElementsAre(300'000, 300'001));
}

TEST(Reduce, OnlyTheWholeProductCanLeaveTheRange) {
  Trial trial;
  constexpr std::int64_t length = 2000;
  const auto x = trial.input("x", f32, {2, length}, [](std::int64_t at) {
    if (at < length) return at % 2 == 0 ? 0.0 : 100.0;
    return at % 2 == 0 ? 0x1p100 : 0x1p-100;
  });
  const auto y = trial.output("y", reduce(x, {ReduceMode::product, {1}}));
  EXPECT_THAT(run(trial)[y], ElementsAre(0, 1));
}

TEST(Reduce, AFactorGetsTheProductOfTheOthers) {
  Trial trial;
  const auto x = trial.input("x", f32, {3}, listed({0x1p127, 2, 3}));
  const auto dx =
      trial.output("dx", trial.graph.gradients({{reduce(x, {ReduceMode::product, {0}})}}, {x})[0]);
  EXPECT_THAT(run(trial)[dx], ElementsAre(6, inf, inf));
}

TEST(Pooling, ANaNWinsAndTheFirstOfEqualMaximaHasTheIndex) {
  for (const Layout& layout : {channels_first, channels_last}) {
    for (const Values& values : {sprinkled(nan, 7), sprinkled(3, 2), all_equal(-inf)}) {
      Trial trial;
      const auto x = trial.input("x", f16, {2, 16, 9, 9}, values, layout);
      const PoolResult result =
          max_pool_with_indices(x, {.window = {3, 4}, .stride = {2, 2}, .padding = {1, 1}});
      trial.output("y", result.y);
      trial.output("indices", result.indices);
      EXPECT_EQ(faults_on_gpu(trial), "");
    }
  }
}

TEST(Pooling, AGlobalWindowGivesTheSameAsAnyOther) {
  for (const Layout& layout : {channels_first, channels_last}) {
    for (const PoolMode mode : {PoolMode::max, PoolMode::average}) {
      Trial trial;
      const auto x = trial.input("x", f32, {2, 24, 7, 7}, sprinkled(nan, 500), layout);
      trial.output("y", relu(pool(x, {.mode = mode, .window = {7, 7}})));
      EXPECT_EQ(faults_on_gpu(trial), "");
    }
  }
}

TEST(Attention, KeysBeyondTheValidOnesAreNotReadOverSeveralTiles) {
  constexpr std::int64_t keys = 320;
  constexpr std::int64_t valid = 275;
  constexpr std::int64_t size = 264;
  const auto cached = [usual = uniform(-1, 1)](std::int64_t at) {
    return at / size < valid ? usual(at) : nan;
  };
  Trial trial;
  const auto query = trial.input("query", f32, {1, 1, 9, size}, uniform(-1, 1, 2));
  const auto key = trial.input("key", f16, {1, 1, keys, size}, cached);
  const auto value = trial.input("value", f16, {1, 1, keys, size}, cached, ordered({0, 1, 3, 2}));
  AttentionOptions options{.causal = Causal::bottom_right};
  options.key_length = trial.input("length", s32, {1}, all_equal(valid));
  trial.output("y", attention(query, key, value, options).y);
  EXPECT_EQ(faults_on_gpu(trial), "");
}

}  // namespace
}  // namespace keirin::test
