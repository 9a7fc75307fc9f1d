// Softmax, norms and reductions, on shapes that take each of a sweep's ways through a tensor.
#include <cmath>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

constexpr int threads = 3;

struct Shape {
  const char* name;
  Dims dims;  ///< Row-major, with the lines along axis 1.
};

class Lines : public testing::TestWithParam<Shape> {};

INSTANTIATE_TEST_SUITE_P(
    Sweep, Lines,
    testing::Values(Shape{"ShortRows", {300, 10, 1}}, Shape{"Rows", {45, 197, 1}},
                    Shape{"RowsOfSeveralTiles", {2, 4100, 1}},
                    Shape{"OneRowInParts", {1, 33001, 1}}, Shape{"Columns", {2, 21, 261}},
                    Shape{"ColumnsInParts", {1, 900, 37}}, Shape{"FewColumns", {1, 1500, 3}}),
    [](const auto& shape) { return shape.param.name; });

TEST_P(Lines, SoftmaxMatchesTheReference) {
  for (const auto& [form, type] : {std::pair(SoftmaxForm::plain, f32),
                                   {SoftmaxForm::log, f32},
                                   {SoftmaxForm::inf_as_zero, bf16}}) {
    Trial trial;
    const Tensor x = trial.input("x", type, GetParam().dims, uniform(-9, 9));
    trial.output("y", softmax(x, {1, form}), row_major, {.alias = x});
    EXPECT_EQ(trial.faults_of_every_candidate(threads), "") << int(form);
  }
}

TEST_P(Lines, SoftmaxGradientMatchesTheReference) {
  Trial trial;
  const Tensor y = trial.input("y", f32, GetParam().dims, uniform(0, 1));
  const Tensor dy = trial.input("dy", f32, GetParam().dims, uniform(-1, 1, 2), channels_last);
  trial.output("dx", softmax_gradient(y, dy, {.axis = 1}), row_major);
  EXPECT_EQ(trial.faults_of_every_candidate(threads), "");
}

TEST_P(Lines, ReductionsMatchTheReference) {
  Trial trial;
  const Tensor x = trial.input("x", f32, GetParam().dims, uniform(0.99, 1.01));
  for (const ReduceMode mode : {ReduceMode::mean, ReduceMode::product, ReduceMode::min,
                                ReduceMode::max, ReduceMode::power_sum}) {
    trial.output("y" + std::to_string(int(mode)), reduce(x, {mode, {1}, 1.5}));
  }
  EXPECT_EQ(trial.faults_of_every_candidate(threads), "");
}

TEST_P(Lines, SumsDoNotDependOnTheThreadCount) {
  Trial trial;
  const Tensor x = trial.input("x", f32, GetParam().dims, uniform(-1, 1));
  const Tensor y = trial.output("y", reduce(x, {.axes = {1}}));
  EXPECT_EQ(trial.run(trial.plan(1))[y], trial.run(trial.plan(7))[y]);
}

struct NormCase {
  const char* name;
  NormKind kind;
  Dims dims;
  Layout layout;
  Dims parameters;
  Dims statistics;
};

class Norms : public testing::TestWithParam<NormCase> {};

using Family = NormKind::Family;

INSTANTIATE_TEST_SUITE_P(
    Sweep, Norms,
    testing::Values(
        NormCase{"LayerOfShortRows", {Family::layer}, {300, 10}, row_major, {10}, {300}},
        NormCase{"Layer", {Family::layer}, {45, 197}, row_major, {197}, {45}},
        NormCase{"RmsOfLongRows", {Family::rms}, {2, 4100}, row_major, {4100}, {2}},
        NormCase{"BatchChannelsFirst", {Family::batch}, {3, 70, 49}, channels_first, {70}, {70}},
        NormCase{"BatchInParts", {Family::batch}, {2, 37, 450}, channels_last, {37}, {37}},
        NormCase{
            "GroupChannelsFirst", {Family::group, 3}, {2, 15, 400}, channels_first, {15}, {2, 3}},
        NormCase{
            "GroupChannelsLast", {Family::group, 30}, {2, 300, 9}, channels_last, {300}, {2, 30}}),
    [](const auto& norm) { return norm.param.name; });

TEST_P(Norms, MatchTheReferenceWithTheirStatistics) {
  const NormCase& shape = GetParam();
  Trial trial;
  const Tensor x = trial.input("x", f32, shape.dims, uniform(-1, 3), shape.layout);
  const NormResult result =
      norm(x, shape.kind,
           {.scale = trial.input("scale", f32, shape.parameters, uniform(1, 2, 2)),
            .shift = trial.input("shift", bf16, shape.parameters, uniform(-1, 1, 3))});
  trial.output("y", relu(result.y), shape.layout);
  trial.output("variance", result.variance);
  if (result.mean) trial.output("mean", *result.mean);
  EXPECT_EQ(trial.faults_of_every_candidate(threads), "");
}

TEST_P(Norms, GradientsMatchTheReference) {
  const NormCase& shape = GetParam();
  Trial trial;
  const Tensor x = trial.input("x", f32, shape.dims, uniform(-1, 3), shape.layout);
  const Tensor dy = trial.input("dy", f32, shape.dims, uniform(-1, 1, 2), shape.layout);
  NormOptions options = {
      .scale = trial.input("scale", f32, shape.parameters, uniform(1, 2, 3)),
      .variance = trial.input("variance", f32, shape.statistics, uniform(1, 2, 4))};
  if (shape.kind.family != Family::rms) {
    options.mean = trial.input("mean", f32, shape.statistics, uniform(0, 2, 5));
  }
  const NormGradients gradients = norm_gradient(x, dy, shape.kind, options);
  trial.output("dx", gradients.dx, shape.layout, {.alias = dy});
  trial.output("dscale", gradients.dscale);
  trial.output("dshift", gradients.dshift);
  EXPECT_EQ(trial.faults_of_every_candidate(threads), "");
}

TEST(Sweep, AConstantRowNormalisesToZerosThoughItsSumIsInexact) {
  Trial trial;
  const Tensor x = trial.input("x", f32, {1, 1001}, all_equal(12345.678F));
  const Tensor y = trial.output("y", layer_norm(x));
  expect_values(trial, y, Numbers(1001, 0));
}

TEST(Sweep, LogSoftmaxKeepsTheDigitsOfANearCertainty) {
  Trial trial;
  const Tensor x = trial.input("x", f32, {1, 3}, listed({-15, 0, -16}));
  const Tensor y = trial.output("y", softmax(x, {.form = SoftmaxForm::log}));
  const double expected = -std::log1p(std::exp(-15.0) + std::exp(-16.0));
  for (const Outcome& outcome : trial.run_every_candidate()) {
    EXPECT_NEAR(outcome[y][1] / expected, 1, 1e-6) << outcome.tag;
  }
}

TEST(Sweep, OneNanSpoilsItsOwnLineAndNoOther) {
  for (const Layout& layout : {row_major, ordered({1, 0})}) {
    Trial trial;
    const Values diagonal = [](std::int64_t position) {
      return position % 82 == 0 ? nan : position % 7;
    };
    const Tensor x = trial.input("x", f32, {40, 40}, diagonal, layout);
    trial.output("softmax", softmax(x));
    trial.output("max", reduce(x, {ReduceMode::max, {1}}));
    trial.output("min", reduce(x, {ReduceMode::min, {1}}));
    EXPECT_EQ(trial.faults_of_every_candidate(), "");
  }
}

TEST(Sweep, WorkspaceDoesNotGrowWithTheTensor) {
  for (const Dims& dims : {Dims{1, 1 << 26}, {1 << 24, 4}}) {
    Graph graph;
    graph.output("y", softmax(graph.input("x", bf16, dims)));
    EXPECT_LT(shared_runtime().plan(graph).workspace_bytes(), 256U << 10);
  }
}

}  // namespace
}  // namespace keirin::test
