// What a Plan holds: a blueprint, with one graph's UIDs, names and constants.
#pragma once

#include "src/plan/constants.hpp"
#include "src/plan/workspace.hpp"

namespace keirin::detail {

/// What a runtime shares with its plans, which may outlive it.
struct Resources {
  std::shared_ptr<Device> device;
  std::shared_ptr<ThreadPool> pool;
  std::shared_ptr<Derivations> derivations = std::make_shared<Derivations>();
  WorkspaceLender workspaces{device};
};

/// A port, as the caller knows it.
struct NamedPort {
  Uid uid = 0;
  std::string name = {};
  int tensor = 0;
  bool is_output = false;
  std::uintptr_t misalignment = 0;  ///< The bits that its address must not have.
};

/// The ports of an outline, in its order.
struct NamedPorts {
  NamedPorts(const Outline& outline, const GraphData& graph);

  /// The position of a port, which must be there.
  std::size_t position_of(Uid uid) const;

  std::vector<NamedPort> list;
  std::vector<std::pair<Uid, std::size_t>> by_uid;
};

struct PlanData {
  std::shared_ptr<const Blueprint> blueprint;
  std::shared_ptr<Resources> resources;
  std::shared_ptr<const NamedPorts> ports;
  std::shared_ptr<const BoundConstants> constants;
  bool sizes_may_grow = false;  ///< It is a model's, so a larger one may follow.
  std::shared_ptr<const void> workspace_claim = {};  ///< It goes before `resources`.

  static const PlanData& of(const Plan& plan) { return *plan.data_; }
};

Plan make_plan(PlanData data);

/// Fills `bases` with each port's buffer, or throws. Outputs may be left out if `inputs_only`.
void bind_ports(const PlanData& plan, std::span<const Binding> bindings, std::byte** bases,
                bool inputs_only = false);

}  // namespace keirin::detail
