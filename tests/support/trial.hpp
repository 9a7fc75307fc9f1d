// Running a graph on guarded buffers, and comparing what comes out with the reference.
//
//   Trial trial;
//   const Tensor x = trial.input("x", f32, {2, 3}, uniform(-1, 1));
//   const Tensor y = trial.output("y", softmax(x));
//   EXPECT_EQ(trial.faults_of_every_candidate(), "");
//   for (const Outcome& outcome : trial.run_every_candidate()) use(outcome.tag, outcome[y]);
#pragma once

#include <keirin/keirin.hpp>
#include <map>

#include "tests/support/buffer.hpp"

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
  Trial(const Problem& problem, const std::vector<Values>& values, Fence fence = Fence::none);

  Tensor input(const std::string& name, Type type, const Dims& dims, Values values,
               const Layout& layout = row_major, const InputOptions& options = {});
  Tensor constant(const std::string& name, Type type, const Dims& dims, const Values& values,
                  const Layout& layout = row_major);
  /// An output with an alias is run in place.
  Tensor output(const std::string& name, const Tensor& value,
                const std::optional<Layout>& layout = {}, const OutputOptions& options = {});

  /// With a device, the plan runs on copies of the buffers in its memory.
  Outcome run(const Plan& plan, Device* device = nullptr) const;
  Outcome run_reference() const;
  /// One run for each candidate on each instruction set, and one for the reference engine.
  std::vector<Outcome> run_every_candidate(int threads = 1) const;

  Expectations expectations(const Plan& plan) const;
  /// What is wrong with each outcome of `run_every_candidate`. Empty if nothing is.
  std::string faults_of_every_candidate(int threads = 1) const;

  Graph graph;
  Numerics numerics;
  int skew = 0;  ///< Of every buffer that declares no alignment; see `Buffer`.

 private:
  std::map<Uid, Buffer> filled_inputs(const Plan& plan) const;
  void run_gpu_candidates(const Runtime& gpu, std::vector<Outcome>& outcomes) const;

  Fence fence_ = Fence::none;
  std::map<Uid, Values> inputs_;
  std::map<Uid, std::optional<Uid>> aliases_;  ///< Of every output.
};

/// The outcome's faults, and the first wrong element of each output. Empty if all is right.
std::string faults_of(const Outcome& outcome, const Expectations& expectations);

}  // namespace keirin::test
