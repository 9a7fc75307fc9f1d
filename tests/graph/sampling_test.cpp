// Interpolation, grid sampling and RoI align: values worked out by hand, errors and gradients.
#include "tests/graph/true_gradients.hpp"

namespace keirin::test {
namespace {

using enum ResampleMode;

class Sampling : public WithTrial {
 protected:
  void expect(const Tensor& value, const Numbers& expected) {
    expect_values(trial, trial.output("", value), expected, 1e-5);
  }
};

TEST_F(Sampling, CoordinatesPlaceTheOutputs) {
  using enum Coordinates;
  const Tensor ramp = given({1, 1, 3}, {0, 12, 24});
  expect(interpolate(ramp, {5}, {.coordinates = align_corners}), {0, 6, 12, 18, 24});
  expect(interpolate(ramp, {4}, {.coordinates = asymmetric}), {0, 9, 18, 24});
  expect(interpolate(ramp, {2}, {.coordinates = half_pixel_edge}), {9, 24});
  expect(interpolate(ramp, {1}, {.coordinates = pytorch_half_pixel}), {0});
  expect(interpolate(ramp, {1}, {.scales = {0.5}}), {6});
  expect(interpolate(ramp, {1}, {.coordinates = half_pixel_symmetric, .scales = {0.5}}), {12});
  expect(interpolate(ramp, {3}, {.coordinates = align_corners, .region = {1, 0.5}}), {24, 18, 12});
  expect(interpolate(ramp, {1}, {.coordinates = align_corners, .region = {0, 0.5}}), {6});
}

TEST_F(Sampling, RoundingDecidesHalvesExactly) {
  const Tensor x = given({1, 1, 3}, {0, 1, 2});
  const auto rounded = [&](Rounding rounding) {
    return interpolate(x, {5}, {nearest, Coordinates::align_corners, rounding});
  };
  expect(rounded(Rounding::half_up), {0, 1, 1, 2, 2});
  expect(rounded(Rounding::half_down), {0, 0, 1, 1, 2});
  expect(interpolate(x, {4}, {nearest, Coordinates::align_corners, Rounding::ceil}), {0, 1, 2, 2});
  // As an f32, this scale is below 5/3, which would put the last output just after the input 3.
  expect(interpolate(given({1, 1, 5}, {0, 1, 2, 3, 4}), {6},
                     {nearest, Coordinates::asymmetric, Rounding::ceil, {5.0F / 3}}),
         {0, 1, 2, 2, 3, 3});
}

TEST_F(Sampling, CubicAndAntialiasingWeighTheirTaps) {
  const Tensor pulse = given({1, 1, 4}, {0, 32, 0, 0});
  expect(interpolate(pulse, {7}, {cubic, Coordinates::align_corners}), {0, 19, 32, 19, 0, -3, 0});
  expect(interpolate(pulse, {2}, {.antialias = true}), {12, 4});
  expect(interpolate(pulse, {2}, {.antialias = true, .exclude_outside = true}),
         {96.0 / 7, 32.0 / 7});
}

TEST_F(Sampling, InterpolateIsResampleWhereThatIsTheSame) {
  const auto kind = [](Type type, const InterpolateOptions& options) {
    Graph graph;
    graph.output("y", interpolate(graph.input("x", type, {1, 2, 3}), {6}, options));
    return shared_runtime().plan(graph).steps().front().problem.kind();
  };
  EXPECT_EQ(kind(f32, {.antialias = true}), OpKind::resample);
  EXPECT_EQ(kind(f32, {nearest, Coordinates::asymmetric, Rounding::floor}), OpKind::resample);
  EXPECT_EQ(kind(f32, {linear, Coordinates::asymmetric}), OpKind::interpolate);
  EXPECT_EQ(kind(s32, {nearest}), OpKind::interpolate);
}

TEST_F(Sampling, GridPaddingsExtendTheImage) {
  using enum GridPadding;
  const Tensor x = given({1, 1, 4}, {1, 2, 4, 8});
  const Tensor grid = given({1, 8, 1}, {0, -1, 1.5, 1e30, -inf, inf, nan, -0.75});
  expect(grid_sample(x, grid, {linear, zeros}), {3, 0.5, 0, 0, 0, 0, nan, 1});
  expect(grid_sample(x, grid, {linear, border}), {3, 1, 8, 8, 1, 8, nan, 1});
  expect(grid_sample(x, grid, {linear, reflection}), {3, 1, 6, 1, nan, nan, nan, 1});
  expect(grid_sample(x, grid, {nearest, zeros, true}), {4, 1, 0, 0, 0, 0, nan, 1});
}

TEST_F(Sampling, RoiAlignPoolsBilinearSamples) {
  const Tensor x = given({2, 1, 2, 2}, {0, 0, 0, 0, 4, 8, 12, 16});
  const Tensor boxes = given(
      {5, 4}, {0, 0, 2, 2, 0.5, 0.5, 1.5, 1.5, 2, 2, 0, 0, nan, 0, 1, 1, -inf, -inf, inf, inf});
  const Tensor indices = given({5}, {1, 1, 1, 1, 1}, s64);
  expect(roi_align(x, boxes, indices, {{1, 1}}), {10, 10, 0, nan, 0});
  expect(roi_align(x, boxes, indices, {{1, 1}, PoolMode::max}), {16, 4, 0, nan, 16});
  expect(roi_align(x, boxes, indices, {.size = {1, 1}, .samples = 1, .aligned = false}),
         {16, 16, 0, nan, 4});
}

TEST_F(Sampling, TheGradientsOfBoxesAddUp) {
  const Tensor x = given({2, 1, 2, 2}, std::vector(8, 0.0));
  const Tensor boxes = given({2, 4}, {0.5, 0.5, 1.5, 1.5, 0, 0, 1, 2});
  const Tensor y = roi_align(x, boxes, given({2}, {1, 1}, s32), {{1, 1}});
  const Tensor dy = given(y.dims(), {8, 6});
  const Tensor dx = trial.graph.gradients({{y, dy}}, {x})[0];
  expect(dx, {0, 0, 0, 0, 5, 2, 5, 2});
  expect(trial.graph.gradients({{dx, dx}}, {dy})[0], {3.5, 5});
}

TEST_F(Sampling, ABadBatchIndexIsAnError) {
  const Tensor x = given({2, 1, 1, 1}, {1, 2});
  trial.output("y", roi_align(x, given({1, 4}, {0, 0, 1, 1}), given({1}, {-1}, s32), {{1, 1}}));
  const char* const message = "index -1 of box 0 is outside a batch of 2";
  EXPECT_REFUSED(message, trial.run_reference());
  EXPECT_REFUSED(message, trial.run(trial.plan()));
}

TEST_F(Sampling, BadArgumentsAreRefused) {
  Graph graph;
  const auto input = [&](const Dims& dims, Type type = f32) { return graph.input("", type, dims); };
  const Tensor x = input({1, 2, 3, 4});
  EXPECT_REFUSED("has 1 scales for 2 spatial axes", interpolate(x, {2, 2}, {.scales = {2}}));
  EXPECT_REFUSED("the scale nan", interpolate(x, {2, 2}, {.scales = {2, nan}}));
  EXPECT_REFUSED("a region needs", interpolate(x, {2, 2}, {.region = {0, 0, 1, 1}}));
  EXPECT_REFUSED("2^31 positions", interpolate(x, {2, std::int64_t{1} << 40}));
  EXPECT_REFUSED("too wide", interpolate(x, {2, 2}, {.scales = {1, 1e-9}, .antialias = true}));
  EXPECT_REFUSED("nothing to fill", interpolate(input({1, 1, 0}), {2}, {cubic}));
  EXPECT_REFUSED("1 <= divisor <= widening",
                 Problem::parse("interpolate(size=2,step=1,offset=0,divisor=0,widening=1)/"
                                "x(dims=1x1x2)/result(dims=1x1x2,access=written)"));
  EXPECT_REFUSED("is not [1, outputs along 2 axes, 2]", grid_sample(x, input({1, 5, 5, 3})));
  const Tensor boxes = input({3, 4});
  const Tensor indices = input({3}, s32);
  EXPECT_REFUSED("are not [count, 4]", roi_align(x, input({3, 5}), indices, {{2, 2}}));
  EXPECT_REFUSED("not s32 or s64", roi_align(x, boxes, input({3}), {{2, 2}}));
  EXPECT_REFUSED("not a height and a width", roi_align(x, boxes, indices, {{2}}));
  EXPECT_REFUSED("samples is -1", roi_align(x, boxes, indices, {.size = {2, 2}, .samples = -1}));
  const Tensor largest = roi_align(x, boxes, indices, {{2, 2}, PoolMode::max});
  EXPECT_REFUSED("max has no gradient", graph.gradients({{largest, input(largest.dims())}}, {x}));
}

TEST(SamplingGradients, OfInterpolation) {
  for (const InterpolateOptions& options :
       {InterpolateOptions{linear, Coordinates::align_corners},
        InterpolateOptions{.mode = cubic, .antialias = true, .exclude_outside = true}}) {
    expect_true_gradients({{1, 2, 3, 6}},
                          [&](const Tensors& t) { return interpolate(t[0], {7, 2}, options); });
  }
  expect_true_gradients({{1, 2, 3, 6}},
                        [](const Tensors& t) { return resample_gradient(t[0], {7, 2}, cubic); });
}

TEST(SamplingGradients, OfGridSampling) {
  using enum GridPadding;
  for (const GridSample& options :
       {GridSample{linear, zeros}, GridSample{linear, reflection, true}, GridSample{cubic, border},
        GridSample{cubic, reflection}, GridSample{nearest, border, true}}) {
    const Model model = [&](const Tensors& t) { return grid_sample(t[0], t[1], options); };
    expect_true_gradients({{2, 2, 3, 4}, {2, 2, 3, 2}}, model);
    expect_true_gradients({{1, 1, 2, 3, 2}, {1, 1, 2, 3, 3}}, model);
  }
}

}  // namespace
}  // namespace keirin::test
