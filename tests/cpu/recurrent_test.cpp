#include <cmath>

#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

constexpr std::array cells = {Cell::plain, Cell::gru, Cell::gru_reset_product, Cell::lstm};

struct Sizes {
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t inputs;
  std::int64_t units;
};

/// A layer whose weights have the size that training starts from, with every output.
struct Network : Trial {
  Network(const Recurrent& options, const Sizes& sizes, const std::vector<double>& lengths = {},
          const Values& inputs = uniform(-1, 1, 1), double bias_error = 0) {
    const std::int64_t directions = options.direction == Direction::both ? 2 : 1;
    const std::int64_t gates = options.cell == Cell::lstm ? 4 : options.cell == Cell::plain ? 1 : 3;
    const std::int64_t sums = gates * sizes.units;
    const auto weights = [&](std::int64_t terms, std::uint64_t seed) {
      const double bound = 1.5 / std::sqrt(terms);
      return input("", f32, {directions, sums, terms}, uniform(-bound, bound, seed));
    };
    const Values bias = [=, values = uniform(-1, 1, 4)](std::int64_t at) {
      return values(at) + (at == sums - 1 ? bias_error : 0);
    };
    parameters = {input("x", f32, {sizes.steps, sizes.batch, sizes.inputs}, inputs),
                  weights(sizes.inputs, 2), weights(sizes.units, 3),
                  input("", f32, {directions, sums}, bias)};
    RecurrentInputs more{.recurrence_bias = parameters[3]};
    if (!lengths.empty()) more.lengths = input("", s32, {sizes.batch}, listed(lengths));
    const RecurrentResult result =
        recurrent(parameters[0], parameters[1], parameters[2], options, more);
    results = {output("y", result.y), output("hidden", result.hidden)};
  }

  Network& with_gradients() {
    const Tensor dy = input("dy", f32, results[0].dims(), uniform(-1, 1, 5));
    for (const Tensor& gradient : graph.gradients({{results[0], dy}, {results[1]}}, parameters)) {
      results.push_back(output("", gradient));
    }
    return *this;
  }

  std::vector<Tensor> parameters;
  std::vector<Tensor> results;
};

TEST(CpuRecurrent, RunsEachWayWithinEachSequencesLength) {
  Trial trial;
  const RecurrentResult result =
      recurrent(trial.input("x", f32, {3, 2, 1}, listed({1, 10, 2, 20, 3, 30})),
                trial.input("w", f32, {2, 1, 1}, all_equal(1)),
                trial.input("r", f32, {2, 1, 1}, all_equal(2)),
                {.cell = Cell::plain, .direction = Direction::both, .activation = Function::relu},
                {.lengths = trial.input("lengths", s32, {2}, listed({3, 2}))});
  const Tensor y = trial.output("y", result.y);
  const Tensor hidden = trial.output("hidden", result.hidden);
  expect_values(trial, y, {1, 17, 10, 50, 4, 8, 40, 20, 11, 3, 0, 0}, 1e-6);
  expect_values(trial, hidden, {11, 40, 17, 50}, 1e-6);
}

TEST(CpuRecurrent, ClipsTheGatesSumsButNotTheCell) {
  Trial trial;
  const Tensor zeros = trial.input("zeros", f32, {1, 4, 1}, all_equal(0));
  const Tensor y = trial.output(
      "y", recurrent(trial.input("x", f32, {1, 1, 1}, all_equal(0)), zeros, zeros, {.clip = 0.5},
                     {.bias = trial.input("bias", f32, {1, 4}, listed({0, 0, 9, 0})),
                      .initial_cell = trial.input("cell", f32, {1, 1, 1}, all_equal(4))})
               .y);
  expect_values(trial, y, {std::tanh(4 / 2.0 + std::tanh(0.5) / 2) / 2}, 1e-6);
}

TEST(CpuRecurrent, RefusesALengthOutsideTheSequence) {
  for (const double length : {-1, 4}) {
    const Network network({}, {3, 2, 1, 1}, {1, length});
    const std::string message = " of sequence 1 is outside 0..3";
    EXPECT_REFUSED(message, network.run_reference());
    EXPECT_REFUSED(message, network.run(network.plan()));
  }
}

TEST(CpuRecurrent, LetsNothingBeyondALengthReachResultsOrGradients) {
  const std::vector<double> lengths = {4, 0, 2, 3};
  const Values padded = [&](std::int64_t at) {
    const std::int64_t time = at / 12;
    return time < lengths[at / 3 % 4] ? std::sin(at) : nan;
  };
  for (const Cell cell : cells) {
    Network network({cell, Direction::both}, {4, 4, 3, 5}, lengths, padded);
    const Outcome outcome = network.with_gradients().run(network.plan());
    EXPECT_EQ(faults_of(outcome, network.expectations(outcome.plan)), "");
    for (const Tensor& result : network.results) {
      EXPECT_THAT(outcome[result], Each(Not(IsNan())));
    }
  }
}

/// A result's largest tolerance is compared with its largest value. The gradients of weights are
/// sums over all steps, which mostly cancel, and one step's term is a few hundredths of such a sum.
TEST(CpuRecurrent, StaysWithinATightToleranceOverLongSequences) {
  for (const Cell cell : cells) {
    SCOPED_TRACE(static_cast<int>(cell));
    Network network({cell}, {1000, 1, 4, 9});
    const Outcome outcome = network.with_gradients().run(network.plan());
    const Expectations expectations = network.expectations(outcome.plan);
    EXPECT_EQ(faults_of(outcome, expectations), "");
    for (const Tensor& result : network.results) {
      const std::vector<Expected>& elements = expectations.at(result);
      const double share = result.dims()[1] == 1 ? 2e-4 : 5e-3;
      const double largest = std::ranges::max(elements, {}, &Expected::value).value;
      EXPECT_LT(std::ranges::max(elements, {}, &Expected::tolerance).tolerance, share * largest);
    }
  }
}

TEST(CpuRecurrent, StaysWithinTheToleranceWhereErrorsGrowOrAddUp) {
  const auto faults_with = [](Cell cell, const Values& weights, const Values& bias) {
    const std::int64_t sums = cell == Cell::lstm ? 64 : 16;
    Trial trial;
    const RecurrentResult result = recurrent(trial.input("x", f32, {1000, 1, 1}, all_equal(0.1)),
                                             trial.input("w", f32, {1, sums, 1}, uniform(-1, 1, 1)),
                                             trial.input("r", f32, {1, sums, 16}, weights), {cell},
                                             {.bias = trial.input("bias", f32, {1, sums}, bias)});
    trial.output("y", result.y);
    trial.output("last", result.cell.value_or(result.hidden));
    return trial.faults_of_every_candidate();
  };
  // Layers up to chaotic ones, and cells that add nearly the same in each step and forget little.
  for (const double bound : {0.6, 0.8, 1.5, 10.0}) {
    EXPECT_EQ(faults_with(Cell::plain, uniform(-bound, bound, 2), all_equal(0)), "") << bound;
  }
  const Values forget_bias = [](std::int64_t at) { return at / 16 == 1 ? 12 : 0; };
  EXPECT_EQ(faults_with(Cell::lstm, uniform(-0.01, 0.01, 2), forget_bias), "");
}

TEST(CpuRecurrent, FailsTheCheckWithOneGateSlightlyWrongAfterALongSequence) {
  for (const Cell cell : cells) {
    const Sizes sizes = {2000, 1, 4, 9};
    const Network right({cell}, sizes);
    const Network wrong({cell}, sizes, {}, uniform(-1, 1, 1), 0.01);
    const Plan plan = right.plan();
    const Uid last_state = right.results[1];
    const Expectations expected = {{last_state, right.expectations(plan).at(last_state)}};
    EXPECT_EQ(faults_of(right.run(plan), expected), "");
    EXPECT_NE(faults_of(wrong.run(plan), expected), "");
  }
}

/// These sizes divide the directions, the units, the batch and the inputs' products in turn. The
/// last has several chunks, whose inputs idle threads multiply ahead.
TEST(CpuRecurrent, GivesTheSameBitsHoweverTheThreadsShareIt) {
  for (const Cell cell : cells) {
    for (const Sizes& sizes : {Sizes{200, 2, 3, 20}, Sizes{3, 1, 5, 530}, Sizes{3, 101, 4, 70},
                               Sizes{9, 1, 1100, 30}, Sizes{600, 1, 20, 20}}) {
      std::vector<double> lengths(sizes.batch, sizes.steps);
      for (std::int64_t row = 1; row < sizes.batch; row += 3) lengths[row] = row % sizes.steps;
      Network network({cell, Direction::both}, sizes, lengths);
      network.with_gradients();
      const auto run_on = [&](int threads) {
        return network.run(
            shared_runtime(threads).plan(network.graph, {.numerics = {.deterministic = true}}));
      };
      const Outcome alone = run_on(1);
      for (const int threads : {2, 7}) {
        const Outcome outcome = run_on(threads);
        EXPECT_EQ(outcome.faults, "");
        EXPECT_TRUE(outcome.outputs == alone.outputs) << sizes.units << " units, " << threads;
      }
    }
  }
}

TEST(CpuRecurrent, AgreesWithTheReferenceBeyondOneBlockOfRowsUnitsOrInputs) {
  for (const Cell cell : cells) {
    for (const Sizes& sizes : {Sizes{2, 7, 3, 70}, Sizes{3, 101, 2, 3}, Sizes{1, 7, 4200, 1}}) {
      Network network({cell, Direction::reverse}, sizes);
      const Outcome outcome = network.with_gradients().run(network.plan(3));
      EXPECT_EQ(faults_of(outcome, network.expectations(outcome.plan)), "");
    }
  }
}

TEST(CpuRecurrent, NeedsNoMoreWorkspaceForALongerSequence) {
  const auto workspace_for = [](std::int64_t steps) {
    return shared_runtime().plan(Network({}, {steps, 2, 8, 16}).graph).workspace_bytes();
  };
  EXPECT_EQ(workspace_for(1'000'000), workspace_for(1000));
}

TEST(CpuRecurrent, DeclinesALayerWhoseWorkspaceCouldNotBeCounted) {
  const Network network({}, {1, std::int64_t{1} << 55, 1, 1});
  EXPECT_REFUSED("fewer than 2^44 floats",
                 shared_runtime().plan(network.graph, {.filter = {.keep = {"cpu.recurrent"}}}));
}

}  // namespace
}  // namespace keirin::test
