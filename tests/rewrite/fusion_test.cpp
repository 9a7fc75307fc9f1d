// Rules that move work into anchors and constants, or remove it.
#include "tests/rewrite/rules.hpp"

namespace keirin::test {
namespace {

class Fusion : public RulesTest {
 protected:
  Tensor image(std::int64_t channels = 4) { return input({2, channels, 5, 5}, channels_last); }
  Tensor normalised(const Tensor& x) {
    const Dims channels = {x.dims()[1]};
    return batch_norm(x, {weights(channels), weights(channels), 1e-3, weights(channels),
                          weights(channels, 0.5, 2)});
  }

  /// [1, 1], of type s32: the sum of so many products of 127 and 127.
  Tensor integer_sum(std::int64_t terms) {
    return matmul(trial.input("x", s8, {1, terms}, all_equal(127)),
                  trial.constant("w", s8, {terms, 1}, all_equal(127)));
  }

  // The scales are powers of two, so that every order of the arithmetic gives the same bytes.
  Quantization uniformly(double scale, int zero_point) {
    return {scalar(scale), scalar(zero_point, u8)};
  }
  Tensor requantized(const Tensor& x, double scale, int zero_point) {
    return dequantize(quantize(x, u8, uniformly(scale, zero_point)), uniformly(scale, zero_point));
  }
  Tensor dequantized_image() {
    const Tensor bytes = trial.input("bytes", u8, {1, 4, 6, 6}, uniform(0, 255), channels_last);
    return dequantize(bytes, uniformly(0.25, 120));
  }
  Tensor quantized_conv(const Tensor& x) {
    const Tensor scale = trial.constant("scale", f32, {4, 1, 1, 1}, listed({0.5, 0.25, 0.125, 1}));
    const Tensor bias = dequantize(weights({4}, -99, 99, s32), {scalar(0.125)});
    return conv(x, dequantize(weights({4, 4, 1, 1}, -9, 9, s8), {scale}), {.bias = bias});
  }
};

TEST_F(Fusion, BatchNormJoinsTheEpilogueAndSubtractsFirst) {
  Tensor y = conv(image(), weights({6, 2, 3, 3}), {.groups = 2, .bias = weights({6})});
  EXPECT_EQ(planned({relu(normalised(y))}), "conv add sub mul add relu");
  EXPECT_EQ(planned({normalised(conv_transposed(image(), weights({4, 3, 2, 2}), {.groups = 2}))}),
            "conv_data_gradient sub mul add");
  EXPECT_EQ(planned({normalised(matmul(input({3, 4}), weights({4, 5})))}), "matmul sub mul add");
  EXPECT_EQ(planned({normalised(pool(image(), {.window = {2, 2}}))}), "pool sub mul add");
  y = conv(image(), weights({4, 4, 1, 1}));
  EXPECT_EQ(planned({normalised(y), y}), "conv | pointwise sub mul add");
}

TEST_F(Fusion, PlansShareFoldedConstants) {
  const Runtime runtime;
  const std::vector<float> ones(64 * 64, 1);
  const Constant data = Constant::copy(ones.data(), ones.size() * sizeof(float));
  const auto plan_for = [&](std::int64_t rows) {
    Graph graph;
    const Tensor y =
        matmul(graph.input("x", f32, {rows, 64}), graph.constant("w", f32, {64, 64}, data));
    const Tensor statistic = graph.constant("statistic", f32, {64}, data);
    graph.output("y", batch_norm(y, {.mean = statistic, .variance = statistic}));
    return runtime.plan(graph);
  };
  const Plan first = plan_for(100);
  const std::size_t bytes = runtime.cache_statistics().packed_bytes;
  const Plan second = plan_for(200);
  EXPECT_GE(bytes, data.bytes());
  EXPECT_EQ(runtime.cache_statistics().packed_bytes, bytes);
}

TEST_F(Fusion, ConstantStepsAfterAContractionStayAsTheyAre) {
  const auto y = [&] { return conv(image(), weights({4, 4, 1, 1})); };
  EXPECT_EQ(planned({(y() - weights({4, 1, 1})) / weights({4, 1, 1}, 1, 2) + scalar(2)}),
            "conv sub div add");
  EXPECT_EQ(planned({relu(y()) * scalar(2)}), "conv relu mul");
  EXPECT_EQ(planned({weights({4, 1, 1}) - y()}), "conv sub");
}

TEST_F(Fusion, OnlyAContractionOfIntegersTakesStepsOfOtherTypes) {
  const auto y = [&] { return relu(conv(image(), weights({4, 4, 1, 1}))); };
  const auto ids = [&] { return trial.input("", s64, {2, 4, 5, 5}, uniform(0, 9), channels_last); };
  EXPECT_EQ(planned({convert(y(), s32) * scalar(3, s32)}, 1), "conv relu | pointwise mul");
  EXPECT_EQ(planned({select(pointwise(Function::gt, ids(), 4), y(), scalar(0))}),
            "pointwise gt | conv relu select");
  EXPECT_EQ(planned({convert(convert(input({9}), s8) * scalar(100, s8), f64)}, 0), "pointwise mul");
  EXPECT_EQ(planned({convert(integer_sum(9) * scalar(3, s32), u8)}, 0), "matmul mul convert");
}

TEST_F(Fusion, ConstantsAreNotFoldedInF32ForAResultOf64Bits) {
  constexpr double large = 0x1p40 + 1;
  EXPECT_THAT(computed(integer_sum(1) - scalar(large, s64)), ElementsAre(127 * 127 - large));
  EXPECT_THAT(computed(integer_sum(1) + scalar(large, s64) + scalar(2, s64)),
              ElementsAre(127 * 127 + large + 2));

  constexpr double small = 0x1p-30;
  const auto one = [&] { return trial.input("x", f64, {1, 1}, all_equal(1)); };
  EXPECT_THAT(computed(matmul(one(), reshape(scalar(1), {1, 1})) / scalar(3)), ElementsAre(1. / 3));
  EXPECT_THAT(computed(layer_norm(one()) + scalar(1) + scalar(small)), ElementsAre(1 + small));
}

TEST_F(Fusion, AQuotientOfIntegersIsExact) {
  for (const int divisor : {3, 7, 11, 13, 19, 23, 29, 41}) {
    const int quotient = 4000 / divisor;
    const Tensor dividend = integer_sum(1) + scalar(quotient * divisor - 127 * 127, s32);
    EXPECT_THAT(computed(dividend / scalar(divisor, s32)), ElementsAre(quotient)) << divisor;
  }
}

TEST_F(Fusion, AnIntegerSumThatIsSplitFromA64BitEpilogueStaysExact) {
  constexpr std::int64_t terms = 1101;  // The sum is odd, and above 2^24.
  EXPECT_THAT(computed(integer_sum(terms) + scalar(2, s64)), ElementsAre(127 * 127 * terms + 2));
  EXPECT_THAT(computed(convert(integer_sum(terms), s64), {.exclude = {Note::reference}}),
              ElementsAre(127 * 127 * terms));
}

TEST_F(Fusion, EachOfTwoSummedConvolutionsKeepsItsBias) {
  const Tensor x = image();
  const auto branch = [&] { return conv(x, weights({4, 4, 1, 1}), {.bias = weights({4})}); };
  EXPECT_EQ(planned({relu(branch() + branch())}), "conv add | conv add add relu");
}

TEST_F(Fusion, StepsFuseAcrossViews) {
  const Tensor x = input({2, 3, 4});
  const Tensor y = reshape(matmul(reshape(x, {6, 4}), weights({4, 4})), {2, 3, 4});
  EXPECT_EQ(planned({gelu(y + weights({4})) + x}), "matmul add gelu_erf add");
  const Tensor patches = reshape(conv(image(), weights({3, 4, 1, 1})), {2, 3, 25});
  EXPECT_EQ(planned({transpose(patches, {0, 2, 1}) + weights({25, 3})}), "conv add");
  const Tensor folded = reshape(matmul(input({6, 4}), weights({4, 4})), {2, 3, 4});
  EXPECT_EQ(planned({folded + weights({3, 1})}), "matmul | pointwise add");
}

TEST_F(Fusion, ALinearStepGoesOnlyIfItChangesNoBit) {
  EXPECT_EQ(planned({softmax(linear(input({9}), 1))}), "softmax");
  EXPECT_EQ(planned({softmax(linear(input({9}), 1, 0))}), "pointwise linear | softmax");
  EXPECT_EQ(planned({linear(linear(input({9}), 2, 1), 3, 4)}), "pointwise linear linear");
}

TEST_F(Fusion, IdenticalNodesAreComputedOnce) {
  Tensor x = input({3, 3});
  EXPECT_EQ(planned({softmax(x) + softmax(transpose(transpose(x, {1, 0}), {1, 0}))}),
            "softmax add");
  x = input({3, 3});
  EXPECT_EQ(planned({softmax(x) + softmax(x, {0})}), "softmax | softmax add");
}

TEST_F(Fusion, OnlyZerosJoinAWindowsPadding) {
  const auto padded = [&](const PadOptions& options) {
    return planned({conv(pad(image(), options), weights({4, 4, 3, 3}), {.padding = {0, 1}})});
  };
  EXPECT_EQ(padded({{0, 0, 1, 0}, {0, 0, 2, 1}}), "conv");
  EXPECT_THAT(padded({.before = {0, 0, 1, 0}, .value = 1}), HasSubstr("concat"));
  EXPECT_THAT(padded({.before = {0, 0, 1, 0}, .mode = PadMode::edge}), HasSubstr("pad"));
}

TEST_F(Fusion, AQuantisedResidualBlockStaysInBytes) {
  const Tensor x = dequantized_image();
  const Tensor shortcut = requantized(quantized_conv(x), 2, 100);
  const Tensor y = requantized(quantized_conv(requantized(quantized_conv(x), 4, 0)), 16, 131);
  EXPECT_EQ(planned({quantize(relu(y + shortcut), u8, uniformly(8, 7))}, 0),
            "conv add div round add | conv add div round add | "
            "conv add div round add convert sub mul sub mul add relu div round add");
}

TEST_F(Fusion, ASumOfVeryDifferentScalesSubtractsEachZeroPointFirst) {
  const Tensor y = requantized(quantized_conv(dequantized_image()), 1, 100);
  const Tensor bytes = trial.input("zeros", u8, y.dims(), all_equal(201), channels_last);
  const Tensor zeros = dequantize(bytes, uniformly(1e7, 201));
  planned({quantize(y + zeros, u8, uniformly(1, 7))}, 0);
}

TEST_F(Fusion, BytesThatAreNeededElsewhereAreStored) {
  const Tensor x = dequantized_image();
  const Tensor bytes = quantize(quantized_conv(x), u8, uniformly(2, 100));
  const Tensor sum = dequantize(bytes, uniformly(2, 100)) + x;
  EXPECT_THAT(planned({quantize(sum, u8, uniformly(4, 7)), bytes}, 0),
              HasSubstr("conv add div round add | "));
}

TEST_F(Fusion, PoolingAndViewsKeepBytesThatHaveOneScale) {
  const auto pooled = [&](const PoolOptions& options, double scale) {
    const Tensor y = transpose(pool(dequantized_image(), options), {0, 2, 3, 1});
    return planned({quantize(y, u8, uniformly(scale, 120))}, 0);
  };
  EXPECT_EQ(pooled({.window = {3, 3}, .padding = {1, 1}}, 0.25), "pool");
  EXPECT_EQ(pooled({.window = {2, 2}}, 0.5), "pool sub mul div round add");
  EXPECT_EQ(pooled({.mode = PoolMode::average, .window = {2, 2}}, 0.5),
            "pointwise sub mul | pool div round add");
}

TEST_F(Fusion, QuantisedTensorsAreJoinedAsBytes) {
  const Tensor x = dequantized_image();
  const Tensor joined = concat({x, requantized(quantized_conv(x), 0.5, 3)}, 1);
  trial.output("y", quantize(joined, u8, uniformly(0.25, 120)));
  const Plan plan = trial.plan();
  for (const PlanStep& step : plan.steps()) EXPECT_EQ(step.problem[Role::result].type, u8) << plan;
  planned({}, 0);
}

TEST_F(Fusion, AClassifierReadsAFlattenedImageAsItLies) {
  const auto classified = [&](const Tensor& x, const Tensor& w) {
    return planned({matmul(reshape(relu(x), {2, 100}), w)});
  };
  EXPECT_EQ(classified(conv(image(), weights({4, 4, 1, 1})), weights({100, 3})),
            "conv relu | matmul");
  EXPECT_EQ(classified(input({2, 4, 5, 5}), weights({100, 3})), "pointwise relu | matmul");
  EXPECT_EQ(classified(conv(image(), weights({4, 4, 1, 1})), input({100, 3})),
            "conv relu | copy | matmul");
}

TEST_F(Fusion, GraphsThatDifferOnlyInQuantisationShareACacheEntry) {
  const Runtime runtime;
  for (const int variant : {1, 2, 3}) {
    trial = {};
    const Tensor x = dequantized_image();
    const Tensor y = requantized(quantized_conv(x), 0.5 * variant, variant);
    trial.output("y", quantize(y + x, u8, uniformly(variant, variant - 1)));
    runtime.plan(trial.graph);
  }
  EXPECT_EQ(runtime.cache_statistics().misses, 1);
}

TEST_F(Fusion, AnImageNetworkHasCopiesOnlyAtItsEdges) {
  const auto layer = [&](const Tensor& x) {
    const Tensor w = linear(weights({8, x.dims()[1], 3, 3}), 0.1);
    return relu(conv(x, w, {.padding = {1, 1}}));
  };
  const Tensor top = group_norm(layer(input({2, 8, 8, 8})), 2);
  const Tensor low = layer(pool(top, {.window = {2, 2}}));
  const Tensor squeezed = reduce(low, {ReduceMode::mean, {2, 3}});
  const Tensor excited = of(Function::logistic, conv(squeezed, weights({8, 8, 1, 1}))) * low;
  const Tensor y = layer(concat({resample(excited, {8, 8}, ResampleMode::nearest), top}, 1));
  const Tensor features = reshape(reduce(y, {ReduceMode::mean, {2, 3}}), {2, 8});
  const std::string steps = planned({matmul(features, weights({8, 3}))});
  EXPECT_THAT(steps.substr(1), Not(HasSubstr("copy")));
}

TEST_F(Fusion, ALongChainOfViewsAndStepsPlans) {
  Tensor x = input({2, 3});
  for (int step = 0; step < 3000; ++step) x = relu(reshape(transpose(x, {1, 0}), {2, 3}));
  EXPECT_THAT(planned({x}), HasSubstr("relu relu"));
}

}  // namespace
}  // namespace keirin::test
