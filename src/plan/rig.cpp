// A plan in guarded memory, and its check against the reference engine.
#include <chrono>

#include "src/check/tensor.hpp"
#include "src/core/fail.hpp"
#include "src/graph/graph_data.hpp"

namespace keirin {
namespace {

/// By the UID of each input that an output aliases, that output's.
std::map<Uid, Uid> overwriters_in(const detail::GraphData& graph) {
  std::map<Uid, Uid> overwriters;
  for (const detail::TensorData& tensor : graph.tensors) {
    if (tensor.alias >= 0) overwriters[graph.tensors[tensor.alias].uid] = tensor.uid;
  }
  return overwriters;
}

void require_among(const std::vector<PlanPort>& ports, Uid uid, std::string_view kind) {
  if (std::ranges::count(ports, uid, &PlanPort::uid) > 0) return;
  fail("check: the plan has no {} with UID {}", kind, uid);
}

}  // namespace

std::vector<Note> notes_of(const Plan& plan) {
  std::vector<Note> notes;
  for (const PlanStep& step : plan.steps()) {
    notes.insert(notes.end(), step.notes.begin(), step.notes.end());
  }
  return notes;
}

Rig::Rig(Runtime runtime, const Graph& graph, Plan plan, const std::map<Uid, Fill>& fills,
         const Placement& placement, int threads)
    : runtime_(std::move(runtime)),
      graph_(&graph),
      plan_(std::move(plan)),
      placement_(placement),
      options_{.threads = threads} {
  allocate(fills);
}

Rig Rig::with_plan(Plan plan, const std::map<Uid, Fill>& fills) const {
  for (const auto& [uid, tensor] : tensors_) {
    if (plan.spec(uid) == plan_.spec(uid)) continue;
    fail("check: the two plans lay out the tensor with UID {} differently", uid);
  }
  Rig rig = *this;
  rig.plan_ = std::move(plan);
  rig.allocate(fills);
  return rig;
}

/// Gives memory to the inputs in `fills`, and to whatever has none yet.
void Rig::allocate(const std::map<Uid, Fill>& fills) {
  Device& device = runtime_.device();
  const auto add = [&](const PlanPort& port, Access access, const Fill& fill) {
    tensors_[port.uid] =
        std::make_shared<detail::GuardedTensor>(device, port, access, fill, placement_);
  };
  const std::vector<PlanPort> inputs = plan_.inputs();
  for (const auto& [uid, fill] : fills) require_among(inputs, uid, "input");
  const std::map<Uid, Uid> overwriters = overwriters_in(detail::GraphData::of(*graph_));
  for (const PlanPort& input : inputs) {
    const bool has_fill = fills.contains(input.uid);
    const bool is_overwritten = overwriters.contains(input.uid);
    if (!has_fill && tensors_.contains(input.uid)) continue;
    add(input, is_overwritten ? Access::overwritten : Access::read,
        has_fill ? fills.at(input.uid) : detail::ordinary_fill(input.spec.type));
    if (is_overwritten) tensors_[overwriters.at(input.uid)] = tensors_[input.uid];
  }
  for (const PlanPort& output : plan_.outputs()) {
    if (!tensors_.contains(output.uid)) add(output, Access::written, {});
  }
  bindings_.clear();
  for (const auto& [uid, tensor] : tensors_) bindings_.push_back({uid, tensor->data()});
  if (!workspace_ || workspace_->bytes() != plan_.workspace_bytes()) {
    workspace_ =
        std::make_shared<detail::GuardedMemory>(device, plan_.workspace_bytes(), placement_);
  }
  options_.workspace = {workspace_->data(), workspace_->bytes()};
}

Findings Rig::check(const std::map<Uid, Strictness>& strictness) {
  const std::vector<PlanPort> outputs = plan_.outputs();
  for (const auto& [uid, own] : strictness) require_among(outputs, uid, "output");
  const auto run_afresh = [&] {
    reset();
    return runtime_.device().time([&] { run(); });
  };
  const double run_seconds = run_afresh();
  Findings findings = check_memory();
  findings.run_seconds = run_seconds;
  const Strictness usual = {.of_tolerance = 1, .declared = declared_error(notes_of(plan_))};
  const std::size_t seed = plan_.steps().empty() ? 0 : plan_.steps().back().problem.hash();
  for (const PlanPort& output : outputs) {
    const auto timed_reference = [&](const detail::Positions& positions) {
      const auto start = std::chrono::steady_clock::now();
      std::vector<Expected> values = expected(output.uid, positions);
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
      findings.reference_seconds += spent.count();
      return values;
    };
    const Strictness& own = strictness.contains(output.uid) ? strictness.at(output.uid) : usual;
    tensors_.at(output.uid)
        ->check_values(output, detail::choose_positions(output.spec.dims, own.most_elements, seed),
                       {timed_reference, run_afresh}, own, findings);
  }
  return findings;
}

void Rig::reset() {
  for (const auto& [uid, tensor] : tensors_) tensor->reset();
  workspace_->restore_guards();
  detail::fill_with_nan(runtime_.device(), workspace_->data(), workspace_->bytes());
}

Findings Rig::check_memory() const {
  Findings findings;
  const std::map<Uid, Uid> overwriters = overwriters_in(detail::GraphData::of(*graph_));
  for (const auto& [uid, tensor] : tensors_) {
    if (!overwriters.contains(uid)) tensor->check_memory(findings);
  }
  workspace_->check_guards("its workspace", findings);
  return findings;
}

std::vector<std::byte> Rig::contents(Uid uid) const {
  if (!tensors_.contains(uid)) fail("check: the plan has no input or output with UID {}", uid);
  return tensors_.at(uid)->download();
}

std::vector<Expected> Rig::expected(Uid output, std::span<const std::int64_t> positions) const {
  std::vector<Binding> inputs;
  for (const PlanPort& input : plan_.inputs()) {
    inputs.push_back({input.uid, tensors_.at(input.uid)->initial()});
  }
  return runtime_.reference(*graph_, plan_, inputs, output, positions);
}

}  // namespace keirin
