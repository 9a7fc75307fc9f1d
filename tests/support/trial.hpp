// Running a graph in a rig, and comparing what comes out with the reference.
//
//   Trial trial;
//   const Tensor x = trial.input("x", f32, {2, 3}, uniform(-1, 1));
//   const Tensor y = trial.output("y", softmax(x));
//   EXPECT_EQ(trial.faults_of_every_candidate(), "");
//   for (const Outcome& outcome : trial.run_every_candidate()) use(outcome.tag, outcome[y]);
#pragma once

#include <keirin/check.hpp>
#include <keirin/keirin.hpp>

#include "tests/support/assertions.hpp"
#include "tests/support/values.hpp"

namespace keirin::test {

/// A runtime that the whole test program shares. By default it has the best instruction set.
const Runtime& shared_runtime(int threads = 1, const std::string& instruction_set = {});

/// The GPU's runtime if KEIRIN_TEST_GPU is set, or null. `run_every_candidate` then runs the GPU's
/// candidates, as far as their tags contain that variable's value.
const Runtime* gpu_under_test();

/// The results of one run.
struct Outcome {
  std::string tag;  ///< The plan's candidates, and the instruction set.
  Plan plan;
  std::map<Uid, std::vector<double>> outputs = {};
  std::map<Uid, std::vector<std::byte>> contents = {};  ///< The outputs as they lay in memory.
  std::string faults = {};  ///< Stray writes and changed inputs, a line each.

  const std::vector<double>& operator[](Uid output) const { return outputs.at(output); }
};

/// The right values of each output.
using Expectations = std::map<Uid, std::vector<Expected>>;

/// A graph, with data for its inputs.
class Trial {
 public:
  Trial() = default;
  /// The graph of one problem, with `values` for each operand by its slot. Those of outputs are
  /// not used. Every buffer has the fence, and so have the constants and the workspace.
  Trial(const Problem& problem, const std::vector<Values>& values, Fence fence = Fence::around);

  Tensor input(const std::string& name, Type type, const Dims& dims, Values values,
               const Layout& layout = row_major, const InputOptions& options = {});
  Tensor constant(const std::string& name, Type type, const Dims& dims, const Values& values,
                  const Layout& layout = row_major);
  /// An output with an alias is run in place.
  Tensor output(const std::string& name, const Tensor& value,
                const std::optional<Layout>& layout = {}, const OutputOptions& options = {});

  /// The plan that a caller gets by default.
  Plan plan(int threads = 1) const { return shared_runtime(threads).plan(graph); }
  /// The buffers are on the device of `runtime`.
  Outcome run(const Plan& plan, const Runtime& runtime = shared_runtime()) const;
  Outcome run_reference() const;
  /// One run for each candidate on each instruction set, and one for the reference engine.
  std::vector<Outcome> run_every_candidate(int threads = 1) const;

  Expectations expectations(const Plan& plan) const;
  /// What is wrong with each outcome of `run_every_candidate`. Empty if nothing is.
  std::string faults_of_every_candidate(int threads = 1) const;

  Graph graph;
  Numerics numerics;
  int skew = 0;  ///< See `Placement`.

 private:
  void run_gpu_candidates(const Runtime& gpu, std::vector<Outcome>& outcomes) const;

  Fence fence_ = Fence::around;
  std::map<Uid, Fill> fills_;
};

/// The outcome's faults and its first wrong elements. Empty if all is right. It is allowed
/// `further` times its largest output, and what `reduced_precision` declares.
std::string faults_of(const Outcome& outcome, const Expectations& expectations, double further = 0);

/// Expects these elements and no faults from each of `run_every_candidate`, and counts the runs.
std::size_t expect_values(const Trial& trial, Uid output, const Numbers& expected,
                          double tolerance = 0);

/// A fixture with a trial for each test.
class WithTrial : public testing::Test {
 protected:
  Tensor given(const Dims& dims, const Numbers& values, Type type = f32,
               const Layout& layout = row_major) {
    return trial.input("", type, dims, listed(values), layout);
  }

  Trial trial;
};

}  // namespace keirin::test
