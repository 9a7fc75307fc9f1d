#include "tests/support/trial.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <numeric>
#include <utility>

namespace keirin::test {
namespace {

/// Guard zones of several of the widest vectors, so that the fences are near.
Placement placed(Fence fence, int skew = 0) { return {fence, static_cast<unsigned>(skew), 256}; }

Constant constant_of(const TensorSpec& spec, const Values& values, Fence fence) {
  return make_constant("constant", spec, {.at = values}, placed(fence));
}

std::vector<Constant> constants_of(const Problem& problem, const std::vector<Values>& values,
                                   Fence fence) {
  std::vector<Constant> constants;
  for (std::size_t slot = 0; slot < problem.operands.size(); ++slot) {
    const Operand& operand = problem.operands[slot];
    if (operand.access == Access::constant)
      constants.push_back(constant_of(operand.spec, values[slot], fence));
  }
  return constants;
}

std::string tags_of(const Plan& plan) {
  std::string tags;
  for (const PlanStep& step : plan.steps()) tags += (tags.empty() ? "" : " + ") + step.tag;
  return tags;
}

std::string lines_of(const Findings& findings) {
  std::string lines;
  for (const std::string& fault : findings.faults) lines += fault + '\n';
  return lines;
}

}  // namespace

const Runtime* gpu_under_test() {
  if (std::getenv("KEIRIN_TEST_GPU") == nullptr) return nullptr;
  // It is never destroyed, since the driver may be gone by then.
  static const auto* const runtime = new Runtime({.device = cuda(), .threads = 1});
  return runtime;
}

const Runtime& shared_runtime(int threads, const std::string& instruction_set) {
  static std::map<std::pair<int, std::string>, Runtime> runtimes;
  const std::pair key(threads, instruction_set);
  if (!runtimes.contains(key)) {
    // Falling back to the reference is often the point here, so its warning is not wanted.
    const auto silence = [](LogLevel /*level*/, std::string_view /*line*/) {};
    runtimes.emplace(key,
                     Runtime({.device = cpu(instruction_set), .threads = threads, .log = silence}));
  }
  return runtimes.at(key);
}

Trial::Trial(const Problem& problem, const std::vector<Values>& values, Fence fence)
    : graph(problem, constants_of(problem, values, fence)),
      numerics(problem.numerics),
      fence_(fence) {
  bool is_overwritten = false;  // All such operands are one input, the first of them.
  for (Uid slot = 0; slot < std::ssize(problem.operands); ++slot) {
    const Access access = problem.operands[slot].access;
    if (access == Access::read ||
        (access == Access::overwritten && !std::exchange(is_overwritten, true))) {
      fills_[slot].at = values[slot];
    }
  }
}

Tensor Trial::input(const std::string& name, Type type, const Dims& dims, Values values,
                    const Layout& layout, const InputOptions& options) {
  Tensor tensor = graph.input(name, type, dims, layout, options);
  fills_[tensor].at = std::move(values);
  return tensor;
}

Tensor Trial::constant(const std::string& name, Type type, const Dims& dims, const Values& values,
                       const Layout& layout) {
  const Constant data = constant_of({type, dims, layout.strides_for(dims)}, values, fence_);
  return graph.constant(name, type, dims, data, layout);
}

Tensor Trial::output(const std::string& name, const Tensor& value,
                     const std::optional<Layout>& layout, const OutputOptions& options) {
  return graph.output(name, value, layout, options);
}

Outcome Trial::run(const Plan& plan, const Runtime& runtime) const {
  const Rig rig(runtime, graph, plan, fills_, placed(fence_, skew));
  rig.run();
  Outcome outcome{.tag = tags_of(plan), .plan = plan, .faults = lines_of(rig.check_memory())};
  for (const auto& [uid, name, spec] : plan.outputs()) {
    const std::vector<std::byte>& contents = outcome.contents[uid] = rig.contents(uid);
    std::vector<double>& values = outcome.outputs[uid] = std::vector<double>(spec.elements());
    for (std::int64_t position = 0; position < std::ssize(values); ++position) {
      values[position] = read_element(spec.type, contents.data(), spec.offset_of(position));
    }
  }
  return outcome;
}

Outcome Trial::run_reference() const {
  return run(
      shared_runtime().plan(graph, {.filter = {.keep = {"reference"}}, .numerics = numerics}));
}

std::vector<Outcome> Trial::run_every_candidate(int threads) const {
  std::vector<Outcome> outcomes = {run_reference()};
  if (const Runtime* const gpu = gpu_under_test()) {
    run_gpu_candidates(*gpu, outcomes);
    return outcomes;
  }
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    const Runtime& runtime = shared_runtime(threads, instruction_set);
    for (const Candidate& candidate : runtime.candidates(graph, {}, numerics)) {
      if (candidate.engine().evaluate) continue;
      outcomes.push_back(run(runtime.plan(graph, candidate, {.numerics = numerics})));
      outcomes.back().tag += " on " + instruction_set;
    }
  }
  return outcomes;
}

/// A vendor may list a candidate that it then cannot build, which a plan would pass over.
void Trial::run_gpu_candidates(const Runtime& gpu, std::vector<Outcome>& outcomes) const {
  const Filter filter = {.keep = {std::getenv("KEIRIN_TEST_GPU")}};
  // cuDNN and cuBLASLt list some candidates that they cannot build, but never only such.
  std::map<std::string, bool> has_built;
  for (const Candidate& candidate : gpu.candidates(graph, filter, numerics)) {
    bool& built = has_built[candidate.engine().name + " for " + candidate.problem().text()];
    try {
      outcomes.push_back(run(gpu.plan(graph, candidate, {.numerics = numerics}), gpu));
      built = true;
    } catch (const Error& error) {
      if (candidate.tag().starts_with("cuda.kernels") || error.refusals().empty()) throw;
      fmt::print(stderr, "passed over: {}\n", error.what());
    }
  }
  for (const auto& [piece, built] : has_built)
    EXPECT_TRUE(built) << "no candidate builds of " << piece;
}

Expectations Trial::expectations(const Plan& plan) const {
  const Rig rig(shared_runtime(), graph, plan, fills_);
  Expectations expectations;
  for (const PlanPort& output : plan.outputs()) {
    std::vector<std::int64_t> positions(output.spec.elements());
    std::iota(positions.begin(), positions.end(), 0);
    expectations[output.uid] = rig.expected(output.uid, positions);
  }
  return expectations;
}

std::string Trial::faults_of_every_candidate(int threads) const {
  const std::vector<Outcome> outcomes = run_every_candidate(threads);
  const Expectations expected = expectations(outcomes.front().plan);
  std::string faults;
  for (const Outcome& outcome : outcomes) faults += faults_of(outcome, expected);
  return faults;
}

std::string faults_of(const Outcome& outcome, const Expectations& expectations, double further) {
  std::vector<Note> notes = notes_of(outcome.plan);
  std::erase(notes, Note::winograd);
  const Strictness strictness = {.of_tolerance = 1, .declared = declared_error(notes) + further};
  Findings findings;
  for (const PlanPort& output : outcome.plan.outputs()) {
    if (!expectations.contains(output.uid)) continue;
    compare(output, outcome.contents.at(output.uid).data(), {}, expectations.at(output.uid),
            strictness, findings);
  }
  const std::string faults = outcome.faults + lines_of(findings);
  return faults.empty() ? faults : outcome.tag + ": " + faults;
}

std::size_t expect_values(const Trial& trial, Uid output, const Numbers& expected,
                          double tolerance) {
  const std::vector<Outcome> outcomes = trial.run_every_candidate();
  for (const Outcome& outcome : outcomes) {
    SCOPED_TRACE(outcome.tag);
    EXPECT_EQ(outcome.faults, "");
    EXPECT_THAT(outcome[output],
                testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), expected));
  }
  return outcomes.size();
}

}  // namespace keirin::test
