// Convolutions into few channels, at sizes that the random problems do not reach.
#include <cmath>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

std::vector<Outcome> run_kn2row(const Trial& trial, int threads) {
  std::vector<Outcome> outcomes = trial.run_every_candidate(threads);
  std::erase_if(outcomes, [](const Outcome& outcome) {
    return outcome.tag.find("kn2row") == std::string::npos;
  });
  EXPECT_EQ(outcomes.size(), cpu_instruction_sets().size());
  return outcomes;
}

void expect_right(const Trial& trial, int threads) {
  for (const Outcome& outcome : run_kn2row(trial, threads)) {
    EXPECT_EQ(faults_of(outcome, trial.expectations(outcome.plan)), "") << threads << " threads";
  }
}

using CpuKn2row = WithTrial;

TEST_F(CpuKn2row, IsRightAcrossBoxesInEveryLayout) {
  for (const Layout& layout : {channels_last, channels_first}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {2, 10, 37, 140}, uniform(-1, 1), layout);
    const Tensor w = trial.constant("w", f32, {6, 5, 3, 4}, uniform(-1, 1, 2));
    const Tensor bias = trial.constant("bias", f32, {6}, uniform(-1, 1, 3));
    const Tensor sums =
        conv(x, w, {.dilation = {2, 3}, .padding = {3, 2}, .groups = 2, .bias = bias});
    const Tensor old = trial.input("old", f32, sums.dims(), uniform(-1, 1, 4), layout);
    trial.output("y", relu(sums + old), layout, {.alias = old});
    for (const int threads : {1, 7}) expect_right(trial, threads);
  }
}

TEST_F(CpuKn2row, SumsOverTheDepthOfAVolume) {
  const Tensor x = trial.input("x", bf16, {1, 7, 9, 6, 11}, uniform(-1, 1), channels_last);
  const Tensor w = trial.constant("w", bf16, {2, 7, 3, 3, 3}, uniform(-1, 1, 2));
  trial.output("y", conv(x, w, {.stride = {2, 1, 1}, .padding = {1, 1, 1}}));
  expect_right(trial, 3);
}

TEST_F(CpuKn2row, TransposesAStridedWindowPhaseByPhase) {
  // In the second, some phases have no taps.
  for (const auto& [window, stride] : {std::pair{Dims{7, 7}, Dims{2, 2}}, {{2, 5}, {3, 2}}}) {
    Trial trial;
    const Tensor x = trial.input("x", f32, {2, 9, 20, 21}, uniform(-1, 1), channels_last);
    const Tensor w = trial.constant("w", f32, {9, 3, window[0], window[1]}, uniform(-1, 1, 2));
    trial.output("y", conv_transposed(x, w, {.stride = stride, .padding = {1, 2}}));
    expect_right(trial, 3);
  }
}

TEST_F(CpuKn2row, RefusesAGradientWhosePhasesHaveWideWindows) {
  // With a stride of 2, taps that are 64 apart fall into one phase, where they are 32 apart.
  const Tensor x = trial.input("x", f32, {1, 8, 9, 9}, uniform(-1, 1), channels_last);
  const Tensor w = trial.constant("w", f32, {8, 3, 4, 2}, uniform(-1, 1, 2));
  trial.output("y", conv_transposed(x, w, {.stride = {2, 2}, .dilation = {1, 64}}));
  for (const Outcome& outcome : trial.run_every_candidate()) {
    EXPECT_THAT(outcome.tag, Not(HasSubstr("kn2row")));
  }
}

TEST_F(CpuKn2row, KeepsANanToItsWindowsAndWholeNumbersWhole) {
  constexpr std::int64_t side = 12;
  constexpr std::int64_t channels = 4;
  const Values ones_and_a_nan = [](std::int64_t at) { return at == 5 * side + 7 ? NAN : 1; };
  const Tensor x = trial.input("x", f32, {1, channels, side, side}, ones_and_a_nan);
  const Tensor w = trial.constant("w", f32, {3, channels, 3, 3}, all_equal(1));
  const Tensor y = trial.output("y", conv(x, w, {.padding = {1, 1}}), row_major);
  std::vector<double> expected;
  for (std::int64_t at = 0; at < 3 * side * side; ++at) {
    const std::int64_t row = at / side % side;
    const std::int64_t column = at % side;
    const auto taps = [](std::int64_t position) { return position % (side - 1) == 0 ? 2 : 3; };
    const bool sees_it = std::abs(row - 5) <= 1 && std::abs(column - 7) <= 1;
    expected.push_back(sees_it ? NAN : channels * taps(row) * taps(column));
  }
  for (const Outcome& outcome : run_kn2row(trial, 2)) {
    EXPECT_THAT(outcome[y], testing::Pointwise(testing::NanSensitiveDoubleEq(), expected));
  }
}

TEST_F(CpuKn2row, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Tensor x = trial.input("x", f32, {1, 40, 45, 33}, uniform(-1, 1), channels_last);
  const Tensor w = trial.constant("w", f32, {3, 40, 5, 5}, uniform(-1, 1, 2));
  const Tensor y = trial.output("y", conv(x, w, {.padding = {2, 2}}));
  const std::vector<Outcome> alone = run_kn2row(trial, 1);
  for (const int threads : {3, 64}) {
    const std::vector<Outcome> shared = run_kn2row(trial, threads);
    for (std::size_t set = 0; set < alone.size(); ++set) {
      EXPECT_EQ(shared.at(set)[y], alone[set][y]) << threads << " threads";
    }
  }
}

}  // namespace
}  // namespace keirin::test
