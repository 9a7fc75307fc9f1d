// What the tests of the planner's rules share.
#pragma once

#include "tests/support/trial.hpp"

namespace keirin::test {

/// Such as "conv add relu | copy": each step's operation and epilogue.
inline std::string outline_of(const Plan& plan) {
  std::string text;
  for (const PlanStep& step : plan.steps()) {
    if (!text.empty()) text += " | ";
    text += step.layout_copy ? "copy" : name_of(step.problem.kind());
    for (const EpilogueStep& fused : step.problem.epilogue) {
      (text += ' ') += name_of(fused.formula.function);
    }
  }
  return text;
}

class RulesTest : public WithTrial {
 protected:
  Tensor input(const Dims& dims, const Layout& layout = row_major) {
    return trial.input(fresh_name(), f32, dims, uniform(-2, 2, ++seed_), layout);
  }
  Tensor weights(const Dims& dims, double low = -1, double high = 1, Type type = f32) {
    return trial.constant(fresh_name(), type, dims, uniform(low, high, ++seed_));
  }
  Tensor scalar(double value, Type type = f32) {
    return trial.constant(fresh_name(), type, {}, all_equal(value));
  }
  static Tensor of(Function function, const Tensor& x, double alpha = 0, double beta = 0) {
    return pointwise({function, alpha, beta}, {x});
  }

  /// Plans the graph with these outputs, and starts a new one. The results must be those of
  /// `Runtime::reference`, which evaluates the graph as it was written.
  std::string planned(const std::vector<Tensor>& outputs, double tolerance = 1e-4) {
    for (const Tensor& value : outputs) trial.output(fresh_name(), value, output_layout);
    const Plan plan = trial.plan();
    Expectations expectations = trial.expectations(plan);
    for (auto& [uid, elements] : expectations) {
      for (Expected& element : elements) element.tolerance = tolerance;
    }
    EXPECT_EQ(faults_of(trial.run(plan), expectations), "") << plan;
    EXPECT_FALSE(plan.uses_reference()) << plan;
    trial = {};
    return outline_of(plan);
  }

  /// The elements of a graph with this one output. Starts a new graph too.
  std::vector<double> computed(const Tensor& value, const Filter& filter = {}) {
    const Tensor output = trial.output(fresh_name(), value);
    const Outcome outcome = trial.run(shared_runtime().plan(trial.graph, {filter}));
    trial = {};
    return outcome[output];
  }

  std::optional<Layout> output_layout;

 private:
  std::string fresh_name() { return "tensor" + std::to_string(++names_); }

  int names_ = 0;
  int seed_ = 0;
};

}  // namespace keirin::test
