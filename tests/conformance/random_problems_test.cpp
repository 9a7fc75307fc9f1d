// Every candidate of every engine, on every instruction set, against the reference, on random
// problems: one graph of each kind for each seed. A failure prints its seed and its problem.
#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstring>

#include "tests/conformance/random_graph.hpp"
#include "tests/kernels/host_gpu.hpp"
#include "tests/support/trial.hpp"

namespace keirin::test {
namespace {

constexpr int kinds = std::variant_size_v<Operation>;

std::string under_test;

/// A crash says no more than its signal, unless this has it name the problem first.
void name_problem_on_crash(int signal) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, under_test.data(), under_test.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

TensorSpec dense_f32(const Dims& dims) { return {f32, dims, row_major.strides_for(dims)}; }

Plan reference_plan(const Graph& graph, const Numerics& numerics = {}) {
  return shared_runtime().plan(graph, {.filter = {.keep = {"reference"}}, .numerics = numerics});
}

Values indices_of_a_forward_pass(const Problem& problem, std::uint64_t seed) {
  const Problem forward{problem.as<PoolGradient>().forward,
                        {{Role::x, dense_f32(problem[Role::result].dims)},
                         {Role::result, dense_f32(problem[Role::dy].dims), Access::written},
                         {Role::indices, problem[Role::indices], Access::written}}};
  return listed(Trial(forward, {uniform(-1, 1, seed), {}, {}}).run_reference()[2]);
}

/// What the operation itself says is valid, drawn anew for each seed.
Values valid_values(const Problem& problem, const Operand& operand, std::uint64_t seed) {
  const Fill fill = valid_fill(problem, problem.slot(operand.role));
  if (fill.at) return fill.at;
  return [fill, numbers = uniform(0, 1, seed)](std::int64_t at) { return fill.draw(numbers(at)); };
}

/// Data that makes sense in the operand's role.
Values values_for(const Problem& problem, const Operand& operand, std::uint64_t seed) {
  if (operand.access == Access::written) return {};
  const Type type = operand.spec.type;
  const bool is_product =
      (problem.kind() == OpKind::reduce && problem.as<Reduce>().mode == ReduceMode::product) ||
      (problem.kind() == OpKind::scan && problem.as<Scan>().mode == ReduceMode::product);
  const bool is_zero_point =
      operand.role == Role::x_zero_point || operand.role == Role::w_zero_point;
  switch (operand.role) {
    case Role::x_scale:
    case Role::w_scale:
      return uniform(0.01, 0.1, seed);
    case Role::variance:
    case Role::log_sum_exp:
      return uniform(0.5, 4, seed);
    case Role::key_length:
      return uniform(-2, problem[Role::key].dims[2] * 1.3 + 2, seed);
    case Role::mask:
      return [type, values = uniform(-3, 2, seed)](std::int64_t position) -> double {
        if (type == boolean) return values(position) >= -2;
        return values(position) < -2 ? -HUGE_VAL : values(position);
      };
    case Role::indices:
      return problem.kind() == OpKind::pool_gradient ? indices_of_a_forward_pass(problem, seed)
                                                     : valid_values(problem, operand, seed);
    default:
      if (operand.role > Role::updates && operand.role != Role::extra)
        return valid_values(problem, operand, seed);
      if (type == boolean)
        return [values = uniform(-1, 1, seed)](std::int64_t at) { return values(at) > 0; };
      if (is_integer(type) && bits_of(type) > 8 && (is_zero_point || seed % 4 != 0))
        return uniform(std::max(-100.0, lowest_of(type)), 100, seed);
      if (is_integer(type)) return uniform(lowest_of(type), highest_of(type), seed);
      return is_product ? uniform(-1.05, -0.95, seed) : uniform(-2, 2, seed);
  }
}

std::vector<Values> values_of(const Problem& problem, Dice& dice) {
  std::vector<Values> values;
  values.reserve(problem.operands.size());
  for (const Operand& operand : problem.operands) {
    values.push_back(values_for(problem, operand, dice.bits()));
  }
  return values;
}

/// Weights and parameters are constants in some problems, and change in the others.
void freeze_parameters(Problem& problem) {
  // The planner would fold constant steps of these, and so never makes such a problem.
  const bool folds_steps = problem.kind() == OpKind::pointwise || problem.kind() == OpKind::norm ||
                           problem.anchor_type() == f64;
  for (auto& [role, spec, access] : problem.operands) {
    const bool is_data = role == Role::x || role == Role::dy || role == Role::y ||
                         role == Role::query || role == Role::scores;
    // It would fold the conversion of a 64-bit extra to f32 too.
    const bool stays_fused = role != Role::extra || (!folds_steps && bits_of(spec.type) <= 32);
    if (access != Access::read || is_data || !stays_fused) continue;
    access = Access::constant;
    spec.alignment = 0;
  }
}

/// Adds how far each result can move when the convolution under the epilogue is off by
/// Winograd's bound.
std::vector<Expected> allow_for_winograd(const Problem& problem, const std::vector<Values>& values,
                                         std::vector<Expected> expected) {
  const Operand result{Role::result, dense_f32(problem[Role::result].dims), Access::written};
  Problem before{problem.operation, {result}};
  Problem after{Pointwise{}, {result, {Role::x, result.spec}}, problem.epilogue};
  std::vector<Values> before_values(1);
  std::vector<Values> after_values(2);
  std::vector<int> new_slots;
  for (std::size_t slot = 0; slot < problem.operands.size(); ++slot) {
    const auto& [role, spec, access] = problem.operands[slot];
    new_slots.push_back(static_cast<int>(after.operands.size()));
    if (role == Role::result) continue;
    (role == Role::extra ? after : before).operands.push_back({role, spec});
    (role == Role::extra ? after_values : before_values).push_back(values[slot]);
  }
  for (EpilogueStep& step : after.epilogue) {
    for (auto& [source, index] : step.arguments) {
      if (source == Value::Source::operand) index = new_slots[index];
    }
  }
  const std::vector<double> sums = Trial(before, before_values).run_reference()[0];
  double bound = 0;
  for (const double sum : sums) bound = std::max(bound, winograd_error * std::abs(sum));
  const auto moved_by = [&](double error) {
    after_values[1] = [&](std::int64_t position) { return sums[position] + error; };
    const Trial trial(after, after_values);
    return trial.expectations(reference_plan(trial.graph)).at(0);
  };
  const std::vector<Expected> low = moved_by(-bound);
  const std::vector<Expected> high = moved_by(bound);
  for (std::size_t position = 0; position < expected.size(); ++position) {
    const auto distance_to = [&](const Expected& moved) {
      const double own = expected[position].value;
      if (moved.value == own || (std::isnan(moved.value) && std::isnan(own))) return 0.0;
      return std::isnan(moved.value - own) ? HUGE_VAL : std::abs(moved.value - own);
    };
    expected[position].tolerance +=
        std::max(distance_to(low[position]), distance_to(high[position]));
  }
  return expected;
}

bool uses_winograd(const Plan& plan) {
  return std::ranges::count(notes_of(plan), Note::winograd) > 0;
}

/// The host takes a GPU's threads one by one, which is too slow for the larger convolutions.
bool is_quick_on_host_gpu(const Problem& problem) {
  constexpr std::int64_t most_products = 300'000;
  if (problem.kind() < OpKind::conv || problem.kind() > OpKind::conv_weight_gradient) return true;
  const TensorSpec& weights = problem[problem.has(Role::w) ? Role::w : Role::result];
  const Dims& images = problem[Role::x].dims;
  return weights.elements() * images[0] * images.from(2).product() <= most_products;
}

/// The GPU has no engine for the later operations, for arithmetic on wide integers, or for four of
/// the integer types.
bool is_refused_by_gpu(const Problem& problem) {
  const auto is_lacking = [](Type type) { return type >= s16; };
  const auto type_of = [](const Operand& operand) { return operand.spec.type; };
  if (std::ranges::any_of(problem.operands, is_lacking, type_of) ||
      std::ranges::any_of(problem.epilogue, is_lacking, &EpilogueStep::type)) {
    return true;
  }
  if (problem.kind() > OpKind::attention_gradient) return problem.kind() != OpKind::pad;
  if (!is_integer(problem.anchor_type())) return false;
  return problem.kind() == OpKind::reduce ||
         (problem.kind() == OpKind::pool && problem.anchor_type() == s32) ||
         (problem.kind() == OpKind::matmul && bits_of(problem[Role::w].type) > 8);
}

void expect_round_trips(const Problem& problem, const Trial& trial) {
  EXPECT_TRUE(Problem::parse(problem.text()) == problem);
  if (problem[Role::result].elements() == 0) return;  // Such a plan may have no step.
  const Plan plan = reference_plan(trial.graph, problem.numerics);
  ASSERT_EQ(plan.steps().size(), 1U);
  EXPECT_EQ(plan.steps()[0].problem.text(), problem.text());
}

void check_candidates(Problem problem, std::uint64_t seed, Dice& dice) {
  problem.numerics.deterministic = dice.one_in(8);
  const int threads = dice.pick({1, 1, 1, 3, 3, 3, 7, 7, 64});
  under_test = fmt::format("seed {}, {} threads: {}\n", seed, threads, problem.text());
  SCOPED_TRACE(under_test);
  const std::vector<Values> values = values_of(problem, dice);
  using enum Fence;
  Trial trial(problem, values, dice.pick({around, before, after, after}));
  trial.skew = dice.pick({0, 1, 3});
  expect_round_trips(problem, trial);

  std::vector<Outcome> outcomes = trial.run_every_candidate(threads);
  if (is_quick_on_host_gpu(problem) && !is_refused_by_gpu(problem))
    outcomes.push_back(trial.run(host_gpu_runtime().plan(trial.graph)));
  const Expectations strict = trial.expectations(outcomes.front().plan);
  Expectations winograd;
  for (const Outcome& outcome : outcomes) {
    if (uses_winograd(outcome.plan) && winograd.empty()) {
      const Uid result = problem.slot(Role::result);
      winograd[result] = allow_for_winograd(problem, values, strict.at(result));
    }
    ASSERT_EQ(faults_of(outcome, uses_winograd(outcome.plan) ? winograd : strict), "");
  }
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    const Plan plan =
        shared_runtime(threads, instruction_set).plan(trial.graph, {.numerics = problem.numerics});
    ASSERT_FALSE(plan.uses_reference()) << "on " << instruction_set;
  }
}

bool have_the_same_bits(const Outcome& a, const Outcome& b) {
  return std::ranges::all_of(a.outputs, [&](const auto& output) {
    return std::ranges::equal(std::as_bytes(std::span(output.second)),
                              std::as_bytes(std::span(b[output.first])));
  });
}

void check_determinism(Problem problem, std::uint64_t seed, Dice& dice) {
  constexpr std::int64_t most_elements = 400'000;  // Filling more would take too long.
  const auto elements = [](const Operand& operand) { return operand.spec.elements(); };
  if (elements(std::ranges::max(problem.operands, {}, elements)) > most_elements) return;
  problem.numerics.deterministic = true;
  under_test = fmt::format("seed {}: {}\n", seed, problem.text());
  SCOPED_TRACE(under_test);
  const Trial trial(problem, values_of(problem, dice), Fence::after);
  const auto run_on = [&](int threads) {
    return trial.run(shared_runtime(threads).plan(trial.graph, {.numerics = problem.numerics}));
  };
  const Outcome alone = run_on(1);
  for (const int threads : {2, 7}) {
    const Outcome outcome = run_on(threads);
    ASSERT_EQ(outcome.faults, "");
    ASSERT_EQ(outcome.tag, alone.tag) << "on " << threads << " threads";
    ASSERT_TRUE(have_the_same_bits(outcome, alone)) << "on " << threads << " threads";
  }
}

class RandomProblems : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    const bool has_fft =
        std::ranges::count(shared_runtime().engines(), "cpu.real_fft", &Engine::name) > 0;
    if (GetParam() == static_cast<int>(OpKind::real_fft) && !has_fft) {
      GTEST_SKIP() << "the library was built without KISS FFT";
    }
  }

  static void check_each(void (*check)(Problem, std::uint64_t seed, Dice&), int usual_count,
                         int narrow_size) {
    std::signal(SIGSEGV, name_problem_on_crash);
    for (const std::uint64_t seed : seeds(usual_count)) {
      Dice dice(seed << 8 | GetParam());
      // The reference accepts anything, so its plan shows each piece as the graph has it.
      const Plan pieces =
          reference_plan(random_graph(static_cast<OpKind>(GetParam()), dice, narrow_size));
      for (PlanStep step : pieces.steps()) {
        if (dice.one_in(2)) freeze_parameters(step.problem);
        check(step.problem, seed, dice);
      }
      if (HasFailure()) return;
    }
  }
};

TEST_P(RandomProblems, EveryCandidateAgreesWithTheReference) {
  check_each(check_candidates, 100, 3);
}

/// Larger problems, so that kernels share them out.
TEST_P(RandomProblems, DeterministicGivesTheSameBitsOnAnyThreads) {
  check_each(check_determinism, 12, 24);
}

INSTANTIATE_TEST_SUITE_P(Of, RandomProblems, testing::Range(0, kinds),
                         [](const testing::TestParamInfo<int>& kind) {
                           return std::string(name_of(static_cast<OpKind>(kind.param)));
                         });

}  // namespace
}  // namespace keirin::test
