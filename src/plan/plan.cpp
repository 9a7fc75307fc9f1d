// Making a plan of a blueprint, and what a plan can tell.
#include "src/core/fail.hpp"
#include "src/plan/plan_data.hpp"

namespace keirin {
namespace detail {
namespace {

/// A run keeps its tables on the stack, so that it allocates nothing. This holds them to 512 KiB.
constexpr std::size_t max_bindings = 16384;

void check_bindings(std::size_t count) {
  if (count <= max_bindings) return;
  fail("a plan has at most {} inputs and outputs, and an operation as many operands", max_bindings);
}

std::vector<NamedPort> name_ports(const Blueprint& blueprint, const GraphData& graph) {
  check_bindings(blueprint.ports.size());
  std::vector<NamedPort> ports;
  ports.reserve(blueprint.ports.size());
  for (const Port& port : blueprint.ports) {
    const TensorData& tensor = graph.tensors[blueprint.buffers[port.buffer].tensor];
    const int alignment = std::max({port.spec.alignment, bits_of(tensor.type) / 8, 1});
    ports.push_back({tensor.uid, tensor.name, &port, tensor.kind == TensorKind::output,
                     port.spec.elements() == 0, static_cast<std::uintptr_t>(alignment - 1)});
  }
  std::ranges::sort(ports, {}, &NamedPort::uid);
  return ports;
}

void find_footprints(PlanData& plan, const GraphData& graph) {
  const Blueprint& blueprint = *plan.blueprint;
  plan.footprints.reserve(plan.ports.size() + 1);
  for (const NamedPort& named : plan.ports) {
    plan.footprints.push_back(footprint_of(named.port->spec, named.is_output));
    if (named.port->alias < 0) continue;
    const Buffer& input = blueprint.buffers[blueprint.ports[named.port->alias].buffer];
    plan.footprints.back().alias = static_cast<int>(plan.port_of(graph.tensors[input.tensor].uid));
  }
  const auto bytes = static_cast<std::int64_t>(blueprint.workspace_bytes);
  plan.footprints.push_back(footprint_of({u8, {bytes}, {1}}, /*is_written=*/true));
}

void find_addresses(PlanData& plan, ConstantBinder& constants) {
  const Blueprint& blueprint = *plan.blueprint;
  const auto workspace_base = static_cast<int>(plan.ports.size());
  std::vector<int> base_of(blueprint.buffers.size(), workspace_base);
  for (int base = 0; base < workspace_base; ++base) base_of[plan.ports[base].port->buffer] = base;

  for (const KernelCall& call : blueprint.calls) {
    check_bindings(call.places.size());
    std::size_t next = plan.addresses.size();
    plan.addresses.resize(next + call.places.size());
    for (const Place& place : call.places) {
      Address& address = plan.addresses[next++];
      if (place.buffer < 0) continue;
      if (blueprint.buffers[place.buffer].is_constant()) {
        address.fixed = constants.address_of(place);
      } else {
        address = {base_of[place.buffer], blueprint.homes[place.buffer].offset + place.offset};
      }
    }
  }
}

std::vector<PlanPort> ports_of(const PlanData& plan, bool outputs) {
  const auto position_of = [&](const NamedPort* named) {
    return plan.blueprint->buffers[named->port->buffer].tensor;
  };
  std::vector<const NamedPort*> chosen;
  for (const NamedPort& port : plan.ports) {
    if (port.is_output == outputs) chosen.push_back(&port);
  }
  std::ranges::sort(chosen, {}, position_of);
  std::vector<PlanPort> ports;
  ports.reserve(chosen.size());
  for (const NamedPort* named : chosen) {
    ports.push_back(
        {named->uid, name_or_number(named->name, position_of(named)), named->port->spec});
  }
  return ports;
}

}  // namespace

Plan make_plan(std::shared_ptr<const Blueprint> blueprint, const GraphData& graph,
               std::shared_ptr<Resources> resources) {
  const auto plan = std::make_shared<PlanData>();
  plan->blueprint = std::move(blueprint);
  plan->resources = std::move(resources);
  plan->ports = name_ports(*plan->blueprint, graph);
  find_footprints(*plan, graph);
  const Resources& shared = *plan->resources;
  const Context context{.pool = shared.pool.get(), .threads = plan->blueprint->threads};
  ConstantBinder constants(*plan->blueprint, graph, *shared.device, *shared.derivations, context,
                           plan->keep_alive);
  find_addresses(*plan, constants);
  if (const std::size_t bytes = plan->blueprint->workspace_bytes; bytes > 0) {
    plan->keep_alive.push_back(plan->resources->workspaces.claim(bytes));
  }
  return Plan(plan);
}

}  // namespace detail

std::size_t Plan::workspace_bytes() const {
  // The caller's workspace may lie anywhere, so it needs room to be aligned.
  const std::size_t bytes = data_->blueprint->workspace_bytes;
  return bytes == 0 ? 0 : bytes + Device::allocation_alignment - 1;
}

const TensorSpec& Plan::spec(Uid uid) const { return data_->ports[data_->port_of(uid)].port->spec; }

std::vector<PlanPort> Plan::inputs() const { return detail::ports_of(*data_, /*outputs=*/false); }

std::vector<PlanPort> Plan::outputs() const { return detail::ports_of(*data_, /*outputs=*/true); }

std::span<const PlanStep> Plan::steps() const { return data_->blueprint->steps; }

bool Plan::uses_reference() const {
  return std::ranges::any_of(
      steps(), [](const PlanStep& step) { return detail::contains(step.notes, Note::reference); });
}

}  // namespace keirin
