// Products of bf16 that the dot-product instruction would flush to zero.
#include <cmath>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

/// Every contraction that has the arithmetic `bf16_pairs`, by each way of getting at its factors.
enum class Form : std::uint8_t {
  constant_weights,
  changing_weights,
  transposed_left,
  pointwise,
  strided_pointwise,
  windows,
  data_gradient,
  weight_gradient
};

/// Each element of the result is a sum of at least 64 terms.
Tensor add_contraction(Trial& trial, Form form, const Values& left, const Values& right) {
  const auto image = [&](const char* name, std::int64_t side, const Values& values) {
    return trial.input(name, bf16, {2, 66, side, side}, values, channels_last);
  };
  const auto weights = [&](std::int64_t taps) {
    return trial.constant("w", bf16, {66, 66, taps, taps}, right);
  };
  const auto matrix = [&] { return trial.input("x", bf16, {20, 2100}, left); };
  switch (form) {
    case Form::constant_weights:
      return matmul(matrix(), trial.constant("w", bf16, {2100, 70}, right));
    case Form::changing_weights:
      return matmul(matrix(), trial.input("w", bf16, {2100, 70}, right));
    case Form::transposed_left:
      return matmul(transpose(trial.input("x", bf16, {67, 20}, left), {1, 0}),
                    trial.constant("w", bf16, {67, 70}, right));
    case Form::pointwise:
      return conv(image("x", 5, left), weights(1));
    case Form::strided_pointwise:
      return conv(image("x", 5, left), weights(1), {.stride = {2, 2}});
    case Form::windows:
      return conv(image("x", 5, left), weights(2), {.padding = {1, 1}});
    case Form::data_gradient:
      return conv_transposed(image("x", 3, left), weights(3), {.stride = {2, 2}});
    case Form::weight_gradient:
      break;
  }
  return conv_weight_gradient(image("x", 7, left), image("dy", 6, right), {66, 66, 2, 2}, {});
}

void expect_right(const Values& left, const Values& right) {
  for (int form = 0; form <= static_cast<int>(Form::weight_gradient); ++form) {
    Trial trial;
    trial.output("y", add_contraction(trial, static_cast<Form>(form), left, right));
    EXPECT_EQ(trial.faults_of_every_candidate(2), "") << "form " << form;
  }
}

Values only_at(std::int64_t where, double value) {
  return [=](std::int64_t position) { return position == where ? value : 0; };
}

TEST(CpuUnderflow, KeepsOneSubnormalInEitherFactor) {
  for (const std::int64_t where : {0, 1187}) {
    expect_right(only_at(where, 0x1p-130), all_equal(0x1p20));
    expect_right(all_equal(0x1p20), only_at(where, -0x1p-133));
  }
}

TEST(CpuUnderflow, AddsUpSubnormalProductsOfNormalFactors) {
  expect_right(all_equal(0x1p-64), all_equal(-0x1p-64));
}

TEST(CpuUnderflow, MultipliesInfinityByASubnormal) {
  Trial trial;
  const Tensor y =
      trial.output("y", matmul(trial.input("x", bf16, {8, 6}, all_equal(INFINITY)),
                               trial.constant("w", bf16, {6, 40}, all_equal(0x1p-130))));
  expect_values(trial, y, Numbers(y.dims().product(), inf));
}

TEST(CpuUnderflow, GivesTheSameBitsWhicheverRowsShareATaskWithATinyValue) {
  // The last row's only term is in the first depth block, and its sum stays subnormal.
  constexpr std::int64_t rows = 96;
  constexpr std::int64_t depth = 2100;
  constexpr std::int64_t last_row = (rows - 1) * depth;
  const Values ordinary = uniform(-1, 1);
  Trial trial;
  const Tensor x = trial.input("x", bf16, {rows, depth}, [&](std::int64_t at) {
    return at < last_row ? ordinary(at) : at == last_row ? 0x1p-130 : 0;
  });
  const Tensor w = trial.constant("w", bf16, {depth, 70}, uniform(1, 2, 2));
  const Tensor y = trial.output("y", convert(matmul(x, w), f32));
  const auto on = [&](int threads) {
    const Plan plan =
        shared_runtime(threads).plan(trial.graph, {.numerics = {.deterministic = true}});
    return trial.run(plan)[y];
  };
  const std::vector<double> alone = on(1);
  EXPECT_GE(alone.back(), 0x1p-130);
  for (const int threads : {2, 7}) EXPECT_TRUE(on(threads) == alone) << threads << " threads";
}

}  // namespace
}  // namespace keirin::test
