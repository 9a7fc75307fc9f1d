#include "tests/support/trial.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <numeric>

namespace keirin::test {
namespace {

Constant constant_of(const TensorSpec& spec, const Values& values, Fence fence) {
  const auto buffer = std::make_shared<const Buffer>(spec, values, 0, fence);
  return Constant::borrow(buffer->data(), spec.bytes(), buffer);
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

std::vector<Binding> bindings_of(const std::map<Uid, Buffer>& buffers) {
  std::vector<Binding> bindings;
  bindings.reserve(buffers.size());
  for (const auto& [uid, buffer] : buffers) bindings.push_back({uid, buffer.data()});
  return bindings;
}

int skew_of(const TensorSpec& spec, int skew) {
  return spec.alignment * 8 > bits_of(spec.type) ? 0 : skew;
}

std::string tags_of(const Plan& plan) {
  std::string tags;
  for (const PlanStep& step : plan.steps()) tags += (tags.empty() ? "" : " + ") + step.tag;
  return tags;
}

/// Runs on copies of the buffers, guard zones and all, and then copies them back.
void run_on(Device& device, const Plan& plan, std::vector<Binding> bindings,
            std::map<Uid, Buffer>& buffers, Buffer& workspace) {
  std::vector<std::function<void()>> downloads;
  const auto mirror = [&](Buffer& buffer) {
    constexpr std::size_t unit = Device::allocation_alignment;
    const std::span<std::byte> host = buffer.memory_with_guards();
    const std::shared_ptr<void> memory = device.allocate(host.size() + unit);
    std::byte* const copy = static_cast<std::byte*>(memory.get()) +
                            reinterpret_cast<std::uintptr_t>(host.data()) % unit;
    device.upload(copy, host.data(), host.size());
    downloads.emplace_back(
        [&device, memory, host, copy] { device.download(host.data(), copy, host.size()); });
    return copy + (buffer.data() - host.data());
  };
  std::map<const void*, const void*> copies;
  for (auto& [uid, buffer] : buffers) copies[buffer.data()] = mirror(buffer);
  for (Binding& binding : bindings) binding.data = copies.at(binding.data);
  plan.run(bindings, {.workspace = {mirror(workspace), plan.workspace_bytes()}});
  for (const auto& download : downloads) download();
}

/// What a candidate with the `reduced_precision` note may be off by, as in a race's check.
double declared_error(const Plan& plan, const std::vector<Expected>& expected) {
  const auto is_reduced = [](const PlanStep& step) {
    return std::ranges::count(step.notes, Note::reduced_precision) != 0;
  };
  if (std::ranges::none_of(plan.steps(), is_reduced)) return 0;
  double largest = 0;
  for (const Expected& each : expected) {
    if (std::isfinite(each.value)) largest = std::max(largest, std::abs(each.value));
  }
  return epsilon_of(bf16) * largest;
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
  std::optional<Uid> overwritten;
  for (Uid slot = 0; slot < std::ssize(problem.operands); ++slot) {
    const Access access = problem.operands[slot].access;
    if (access == Access::written) aliases_[slot] = std::nullopt;
    if (access == Access::read) inputs_[slot] = values[slot];
    if (access != Access::overwritten || overwritten) continue;
    inputs_[slot] = values[slot];
    overwritten = slot;
  }
  aliases_[problem.slot(Role::result)] = overwritten;
}

Tensor Trial::input(const std::string& name, Type type, const Dims& dims, Values values,
                    const Layout& layout, const InputOptions& options) {
  Tensor tensor = graph.input(name, type, dims, layout, options);
  inputs_[tensor] = std::move(values);
  return tensor;
}

Tensor Trial::constant(const std::string& name, Type type, const Dims& dims, const Values& values,
                       const Layout& layout) {
  const Constant data = constant_of({type, dims, layout.strides_for(dims)}, values, fence_);
  return graph.constant(name, type, dims, data, layout);
}

Tensor Trial::output(const std::string& name, const Tensor& value,
                     const std::optional<Layout>& layout, const OutputOptions& options) {
  Tensor tensor = graph.output(name, value, layout, options);
  aliases_[tensor] = options.alias ? std::optional(options.alias->uid()) : std::nullopt;
  return tensor;
}

std::map<Uid, Buffer> Trial::filled_inputs(const Plan& plan) const {
  std::map<Uid, Buffer> buffers;
  for (const auto& [uid, values] : inputs_) {
    buffers.emplace(uid, Buffer(plan.spec(uid), values, skew_of(plan.spec(uid), skew), fence_));
  }
  return buffers;
}

Outcome Trial::run(const Plan& plan, Device* device) const {
  std::map<Uid, Buffer> buffers = filled_inputs(plan);
  std::map<Uid, std::vector<std::byte>> kept;  // The inputs that must not change.
  for (const auto& [uid, buffer] : buffers) kept[uid] = buffer.bytes_with_guards();
  std::vector<Binding> bindings = bindings_of(buffers);
  for (const auto& [uid, alias] : aliases_) {
    if (alias) kept.erase(*alias);
    if (!alias) buffers.emplace(uid, Buffer(plan.spec(uid), skew_of(plan.spec(uid), skew), fence_));
    bindings.push_back({uid, buffers.at(alias.value_or(uid)).data()});
  }
  const std::size_t bytes = plan.workspace_bytes();
  Buffer workspace({u8, {static_cast<std::int64_t>(bytes)}, {1}}, skew, fence_);

  if (device != nullptr) {
    run_on(*device, plan, bindings, buffers, workspace);
  } else {
    plan.run(bindings, {.workspace = {workspace.data(), bytes}});
  }

  Outcome outcome{tags_of(plan), plan};
  if (!workspace.surroundings_intact()) outcome.faults += "wrote outside the workspace\n";
  for (const auto& [uid, before] : kept) {
    if (buffers.at(uid).bytes_with_guards() != before)
      outcome.faults += fmt::format("changed input {}\n", uid);
  }
  for (const auto& [uid, alias] : aliases_) {
    const Buffer& buffer = buffers.at(alias.value_or(uid));
    if (!buffer.surroundings_intact())
      outcome.faults += fmt::format("wrote outside output {}\n", uid);
    outcome.outputs[uid] = buffer.values_as(plan.spec(uid).type);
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
  for (const Candidate& candidate : gpu.candidates(graph, filter, numerics)) {
    try {
      outcomes.push_back(run(gpu.plan(graph, candidate, {.numerics = numerics}), &gpu.device()));
    } catch (const Error& error) {
      if (candidate.tag().starts_with("cuda.kernels") || error.refusals().empty()) throw;
      fmt::print(stderr, "passed over: {}\n", error.what());
    }
  }
}

Expectations Trial::expectations(const Plan& plan) const {
  const std::map<Uid, Buffer> inputs = filled_inputs(plan);
  Expectations expectations;
  for (const auto& [uid, alias] : aliases_) {
    std::vector<std::int64_t> positions(plan.spec(uid).elements());
    std::iota(positions.begin(), positions.end(), 0);
    expectations[uid] =
        shared_runtime().reference(graph, plan, bindings_of(inputs), uid, positions);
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

std::string faults_of(const Outcome& outcome, const Expectations& expectations) {
  std::string faults = outcome.faults;
  for (const auto& [uid, expected] : expectations) {
    const Type type = outcome.plan.spec(uid).type;
    const std::vector<double>& stored = outcome[uid];
    const double declared = declared_error(outcome.plan, expected);
    for (std::size_t position = 0; position < expected.size(); ++position) {
      const auto [value, tolerance] = expected[position];
      if (agrees(type, stored[position], {value, tolerance + declared})) continue;
      faults += fmt::format("element {} of output {} is {}, not {} within {}\n", position, uid,
                            stored[position], value, tolerance + declared);
      break;
    }
  }
  return faults.empty() ? faults : outcome.tag + ": " + faults;
}

}  // namespace keirin::test
