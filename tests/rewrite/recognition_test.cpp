// Operations that a graph spells out become one step, and their near misses stay as they are.
#include <limits>

#include "tests/rewrite/rules.hpp"

namespace keirin::test {
namespace {

constexpr double lowest = std::numeric_limits<float>::lowest();

class Recognition : public RulesTest {
 protected:
  static Tensor mean_of(const Tensor& x, std::int64_t axis = -1) {
    return reduce(x, {ReduceMode::mean, {axis}});
  }
  static Tensor deviation_of(const Tensor& x, std::int64_t axis = -1) {
    return of(Function::sqrt, linear(mean_of(of(Function::square, x), axis), 1, 1e-3));
  }

  /// [2, 3, 5, 4], as a view of a projection's [2, 5, 12].
  Tensor heads() { return transpose(reshape(input({2, 5, 12}), {2, 5, 3, 4}), {0, 2, 1, 3}); }
  Tensor scores() { return linear(matmul(heads(), transpose(heads(), {0, 1, 3, 2})), 0.5); }
  /// With the heads merged and projected, as in a transformer.
  Tensor projected(const Tensor& probabilities) {
    const Tensor merged = transpose(matmul(probabilities, heads()), {0, 2, 1, 3});
    return matmul(reshape(merged, {2, 5, 12}), weights({12, 12}));
  }
  /// The second of the batch sees no key.
  Tensor padding_mask(double fill) {
    return trial.input("mask", f32, {2, 1, 1, 5},
                       [=](std::int64_t at) { return at < 3 ? 0 : fill; });
  }
  Tensor causal() {
    return trial.constant("causal", u8, {5, 5}, [](std::int64_t at) { return at % 5 <= at / 5; });
  }
  Tensor guarded(const Tensor& p, double fill = 0) {
    return select(pointwise({Function::ne}, {p, p}), scalar(fill), p);
  }
};

TEST_F(Recognition, GeluWithErf) {
  Tensor x = input({40});
  const auto gate = [&](double divisor) {
    return linear(of(Function::erf, linear(x, 1 / divisor)), 1, 1);
  };
  EXPECT_EQ(planned({linear(x * gate(1.41421354), 0.5)}), "pointwise gelu_erf");
  x = input({40});
  EXPECT_EQ(planned({x * (of(Function::erf, x / scalar(1.41421354)) + scalar(1)) * scalar(0.5)}),
            "pointwise gelu_erf");
  x = input({40});
  EXPECT_EQ(planned({linear(gate(1.41421354), 0.5) * x}), "pointwise gelu_erf");
  x = input({40});
  EXPECT_THAT(planned({x * gate(1.414)}), Not(HasSubstr("gelu")));
  x = input({40});
  EXPECT_THAT(planned({input({40}) * gate(1.41421354)}), Not(HasSubstr("gelu")));
}

TEST_F(Recognition, GeluWithTanh) {
  const auto spelt = [&](double coefficient, bool with_pow) {
    const Tensor x = input({40});
    const Tensor cube = with_pow ? of(Function::pow, x, 1, 3) : x * x * x;
    const Tensor inner = linear(x + linear(cube, coefficient), 0.797884583);
    return planned({linear(x, 0.5) * linear(of(Function::tanh, inner), 1, 1)});
  };
  EXPECT_EQ(spelt(0.044715, true), "pointwise gelu_tanh");
  EXPECT_EQ(spelt(0.044715, false), "pointwise gelu_tanh");
  EXPECT_THAT(spelt(0.045, true), Not(HasSubstr("gelu")));
}

TEST_F(Recognition, GatedUnits) {
  const auto gated = [&](const auto& gate) {
    const Tensor x = relu(input({40})) - input({40});
    return planned({x * gate(x)}).substr(std::size("pointwise relu sub"));
  };
  EXPECT_EQ(gated([](const Tensor& x) { return of(Function::logistic, x); }), "swish");
  EXPECT_EQ(gated([](const Tensor& x) { return of(Function::logistic, linear(x, 1.702)); }),
            "swish");
  EXPECT_EQ(gated([](const Tensor& x) { return of(Function::hardsigmoid, x, 0.2, 0.5); }),
            "hardswish");
  EXPECT_EQ(gated([](const Tensor& x) {
              return linear(of(Function::clip, linear(x, 1, 3), 0, 6), 1. / 6);
            }),
            "hardswish");
  EXPECT_EQ(
      gated([](const Tensor& x) { return of(Function::tanh, of(Function::soft_relu, x, 1)); }),
      "mish");
  EXPECT_EQ(gated([](const Tensor& x) { return of(Function::logistic, linear(x, 1, 1)); }),
            "linear logistic mul");
  EXPECT_EQ(gated([](const Tensor& x) { return of(Function::clip, x, -1, 1); }), "clip mul");
}

TEST_F(Recognition, LayerAndRmsNorm) {
  Tensor x = input({2, 3, 8});
  Tensor centred = x - mean_of(x);
  EXPECT_EQ(planned({centred / deviation_of(centred) * weights({8}) + weights({8})}), "norm");
  x = input({2, 3, 8});
  EXPECT_EQ(planned({weights({8}) * (x * of(Function::pow, deviation_of(x), 1, -1))}), "norm");
  x = input({2, 3, 8});
  EXPECT_EQ(planned({x * of(Function::pow, mean_of(x * x) + scalar(0.1), 1, -0.5) + input({8})}),
            "norm add");
  x = input({2, 3, 8});
  centred = x - mean_of(x, 1);
  EXPECT_EQ(planned({centred / deviation_of(centred)}), "reduce | pointwise sub | norm");
  EXPECT_THAT(planned({input({3, 8}) / deviation_of(input({3, 8}))}), Not(HasSubstr("norm")));
  x = input({3, 8});
  const Tensor deviation = deviation_of(x);
  EXPECT_THAT(planned({x / deviation, deviation}), Not(HasSubstr("norm")));
}

TEST_F(Recognition, GroupNormAsAnInstanceNormBetweenReshapes) {
  const auto spelt = [&](std::int64_t groups, bool has_parameters) {
    const Tensor flat = reshape(input({2, 6, 4, 2}, channels_last), {2, groups, 48 / groups});
    const Tensor normal = group_norm(
        flat, groups,
        has_parameters ? NormOptions{weights({groups}), weights({groups})} : NormOptions{});
    output_layout = channels_last;
    return planned({reshape(normal, {2, 6, 4, 2}) * weights({6, 1, 1}) + weights({6, 1, 1})});
  };
  EXPECT_EQ(spelt(3, false), "norm");
  EXPECT_EQ(spelt(3, true), "norm mul add");
  EXPECT_THAT(spelt(4, true), HasSubstr("copy"));
}

TEST_F(Recognition, Softmax) {
  const auto spelt = [&](std::int64_t max_axis) {
    const Tensor x = input({4, 6});
    const Tensor powers = of(Function::exp, x - reduce(x, {ReduceMode::max, {max_axis}}));
    return planned({powers / reduce(powers, {ReduceMode::sum, {1}})});
  };
  EXPECT_EQ(spelt(1), "softmax");
  EXPECT_THAT(spelt(0), Not(HasSubstr("softmax")));
}

TEST_F(Recognition, LogSoftmax) {
  const auto spelt = [&](bool subtracts_from_shifted) {
    const Tensor x = input({4, 6});
    const Tensor shifted = x - reduce(x, {ReduceMode::max, {1}});
    const Tensor sum = reduce(of(Function::exp, shifted), {ReduceMode::sum, {1}});
    return planned({(subtracts_from_shifted ? shifted : x) - of(Function::log, sum)});
  };
  EXPECT_EQ(spelt(true), "softmax");
  EXPECT_THAT(spelt(false), Not(HasSubstr("softmax")));
}

TEST_F(Recognition, AttentionThatZeroesTheRowsWhichItsOwnMaskHides) {
  const auto spelt = [&](bool tests_its_mask, double fill) {
    const Tensor mask = padding_mask(-inf);
    const Tensor tested = tests_its_mask ? mask : mask + input({2, 1, 1, 5});
    const Tensor blind =
        pointwise({Function::eq}, {reduce(tested, {ReduceMode::max, {3}}), scalar(-inf)});
    return planned({projected(select(blind, scalar(fill), softmax(scores() + mask)))});
  };
  EXPECT_THAT(spelt(true, 0), HasSubstr("attention select"));
  EXPECT_THAT(spelt(true, 1), Not(HasSubstr("attention")));
  EXPECT_THAT(spelt(false, 0), Not(HasSubstr("attention")));
}

TEST_F(Recognition, AttentionHasNoCopiesAroundIt) {
  EXPECT_EQ(planned({projected(softmax(scores()))}), "attention | matmul");
}

TEST_F(Recognition, AttentionWithScaledFactorsAndAKeyTransposedAtRankThree) {
  const Tensor key = reshape(transpose(reshape(heads(), {6, 5, 4}), {0, 2, 1}), {2, 3, 4, 5});
  const Tensor product = matmul(heads() * scalar(0.7), linear(key, 0.7));
  EXPECT_EQ(planned({projected(guarded(softmax(product + padding_mask(-inf))))}),
            "attention | matmul");
}

TEST_F(Recognition, AttentionByProductsOfRankThree) {
  const auto flat = [&] { return reshape(heads(), {6, 5, 4}); };
  const Tensor product = reshape(matmul(flat(), transpose(flat(), {0, 2, 1})), {2, 3, 5, 5});
  const Tensor p = softmax(reshape(product + weights({2, 1, 5, 5}), {6, 5, 5}));
  EXPECT_EQ(planned({matmul(p, flat())}), "attention");
}

TEST_F(Recognition, HeadsThatAreMergedWithTheBatchOnTheWayNeedNoCopy) {
  const auto spelt = [&](const Dims& dims) {
    const Tensor part = slice(input({5, 2, 36}), 2, 12, 24);
    return planned({softmax(reshape(transpose(reshape(part, {5, 6, 4}), {1, 0, 2}), dims))});
  };
  EXPECT_EQ(spelt({2, 3, 5, 4}), "softmax");
  EXPECT_EQ(spelt({1, 2, 3, 1, 5, 2, 2}), "softmax");
  EXPECT_THAT(spelt({3, 10, 4}), HasSubstr("copy"));
}

TEST_F(Recognition, AttentionKeepsWhatARowThatSeesNoKeyGives) {
  for (const double fill : {-inf, lowest}) {  // NaN, and the mean of the values.
    EXPECT_THAT(planned({projected(softmax(scores() + padding_mask(fill)))}),
                EndsWith("attention | matmul"));
  }
}

TEST_F(Recognition, AttentionWithASelectedMask) {
  const auto selected = [&](double fill) {
    const Tensor masked = select(causal(), scores(), scalar(fill));
    return planned({projected(softmax(masked + padding_mask(lowest)))});
  };
  EXPECT_THAT(selected(lowest), HasSubstr("attention"));
  EXPECT_THAT(selected(-inf), HasSubstr("attention"));
  EXPECT_THAT(selected(-3), Not(HasSubstr("attention")));
}

TEST_F(Recognition, NarrowMasksAreAddedAndScaledInTheScoresPrecision) {
  const auto mask = [&](const std::string& name, int seed) {
    return trial.input(name, bf16, {5, 5}, uniform(90, 100, seed));
  };
  EXPECT_THAT(planned({projected(softmax(scores() + mask("first", 1) + mask("second", 2)))}, 1e-3),
              HasSubstr("attention"));
  EXPECT_THAT(planned({projected(softmax(linear(scores() + mask("only", 1), 0.7)))}, 1e-3),
              HasSubstr("attention"));
}

TEST_F(Recognition, HeadsRepeatedInARowAreNotCopied) {
  const auto repeated = [&](const Dims& distinct) {
    const auto spread = [&] {
      return reshape(broadcast(input(distinct), {1, 2, 2, 5, 4}), {1, 4, 5, 4});
    };
    const Tensor product = matmul(input({1, 4, 3, 4}), transpose(spread(), {0, 1, 3, 2}));
    return planned({matmul(softmax(product), spread())});
  };
  EXPECT_EQ(repeated({1, 2, 1, 5, 4}), "attention");
  EXPECT_EQ(repeated({1, 1, 2, 5, 4}), "copy | copy | attention");
}

TEST_F(Recognition, NearMissesOfAttention) {
  const Tensor p = softmax(scores());
  EXPECT_THAT(planned({projected(p), p}), Not(HasSubstr("attention")));
  const Tensor raw = scores();
  EXPECT_THAT(planned({projected(softmax(raw)), raw}), Not(HasSubstr("attention")));
  EXPECT_THAT(planned({projected(softmax(scores(), {2}))}), Not(HasSubstr("attention")));
  EXPECT_THAT(planned({projected(softmax(scores(), {.form = SoftmaxForm::log}))}),
              Not(HasSubstr("attention")));
  EXPECT_THAT(planned({projected(guarded(softmax(scores() + padding_mask(-inf)), 1))}),
              Not(HasSubstr("attention")));
}

TEST_F(Recognition, AGuardThatBroadcastsTheWeightsIsNotAttention) {
  const Tensor p = softmax(matmul(input({1, 1, 5, 4}), input({1, 1, 4, 5})));
  const Tensor wide =
      select(pointwise({Function::ne}, {p, p}), broadcast(scalar(0), {2, 3, 5, 5}), p);
  EXPECT_THAT(planned({matmul(wide, input({2, 3, 5, 4}))}), Not(HasSubstr("attention")));
}

TEST_F(Recognition, TheCacheTellsApartOnlyTheScalarsThatARuleTook) {
  const Runtime runtime;
  const auto misses = [&](double epsilon, double divisor) {
    trial = {};
    const Tensor x = input({2, 8});
    trial.output("y", x / of(Function::sqrt, mean_of(x * x) + scalar(epsilon)) / scalar(divisor));
    const Plan plan = runtime.plan(trial.graph);
    EXPECT_EQ(plan.steps()[0].problem.as<Norm>().epsilon, epsilon);
    return runtime.cache_statistics().misses;
  };
  EXPECT_EQ(misses(0.25, 3), 1);
  EXPECT_EQ(misses(0.25, 5), 1);
  EXPECT_EQ(misses(0.5, 5), 2);
}

}  // namespace
}  // namespace keirin::test
