// Making a plan of a blueprint, and what a plan can tell.
#include "src/core/fail.hpp"
#include "src/plan/plan_data.hpp"

namespace keirin {
namespace detail {
namespace {

std::vector<PlanPort> ports_of(const PlanData& plan, bool outputs) {
  std::vector<PlanPort> ports;
  for (std::size_t position = 0; position < plan.ports->list.size(); ++position) {
    const NamedPort& port = plan.ports->list[position];
    if (port.is_output != outputs) continue;
    ports.push_back(
        {port.uid, name_or_number(port.name, port.tensor), plan.blueprint->ports[position]});
  }
  return ports;
}

}  // namespace

NamedPorts::NamedPorts(const Outline& outline, const GraphData& graph) {
  list.reserve(outline.ports.size());
  by_uid.reserve(outline.ports.size());
  for (const Port& port : outline.ports) {
    const int index = outline.buffers[port.buffer].tensor;
    const TensorData& tensor = graph.tensors[index];
    const int alignment = std::max({port.spec.alignment, bits_of(tensor.type) / 8, 1});
    by_uid.emplace_back(tensor.uid, list.size());
    list.push_back({tensor.uid, tensor.name, index, tensor.kind == TensorKind::output,
                    static_cast<std::uintptr_t>(alignment - 1)});
  }
  std::ranges::sort(by_uid);
}

std::size_t NamedPorts::position_of(Uid uid) const {
  const auto found = std::ranges::lower_bound(by_uid, std::pair<Uid, std::size_t>(uid, 0));
  if (found == by_uid.end() || found->first != uid) {
    fail("the plan has no input or output with UID {}", uid);
  }
  return found->second;
}

Plan make_plan(PlanData data) {
  if (const std::size_t bytes = data.blueprint->workspace_bytes; bytes > 0) {
    data.workspace_claim = data.resources->workspaces.claim(bytes);
  }
  return Plan(std::make_shared<PlanData>(std::move(data)));
}

}  // namespace detail

std::size_t Plan::workspace_bytes() const {
  // The caller's workspace may lie anywhere, so it needs room to be aligned.
  const std::size_t bytes = data_->blueprint->workspace_bytes;
  return bytes == 0 ? 0 : bytes + Device::allocation_alignment - 1;
}

const TensorSpec& Plan::spec(Uid uid) const {
  return data_->blueprint->ports[data_->ports->position_of(uid)];
}

std::vector<PlanPort> Plan::inputs() const { return detail::ports_of(*data_, /*outputs=*/false); }

std::vector<PlanPort> Plan::outputs() const { return detail::ports_of(*data_, /*outputs=*/true); }

std::span<const PlanStep> Plan::steps() const { return data_->blueprint->steps(); }

bool Plan::uses_reference() const {
  return std::ranges::any_of(
      steps(), [](const PlanStep& step) { return detail::contains(step.notes, Note::reference); });
}

}  // namespace keirin
