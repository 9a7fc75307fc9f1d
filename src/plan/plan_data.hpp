// What a Plan holds: a blueprint, with one graph's UIDs, names and constants.
#pragma once

#include "src/plan/constants.hpp"
#include "src/plan/footprint.hpp"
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
  const Port* port = nullptr;
  bool is_output = false;
  bool is_empty = false;
  std::uintptr_t misalignment = 0;  ///< The bits that its address must not have.
};

/// Where an argument of a call is. Each run has a table of bases: the ports, then the workspace.
struct Address {
  int base = -1;
  std::size_t offset = 0;
  std::byte* fixed = nullptr;  ///< If there is no base.
};

struct PlanData {
  std::shared_ptr<const Blueprint> blueprint;
  std::shared_ptr<Resources> resources;
  std::vector<NamedPort> ports;                         ///< By UID.
  std::vector<Footprint> footprints;                    ///< Of each port, then of the workspace.
  std::vector<Address> addresses;                       ///< For each place of each call.
  std::vector<std::shared_ptr<const void>> keep_alive;  ///< It goes before `resources`.

  /// The position of a port, which must be there.
  std::size_t port_of(Uid uid) const;

  static const PlanData& of(const Plan& plan) { return *plan.data_; }
};

/// Folds, packs and uploads whatever no other plan has.
Plan make_plan(std::shared_ptr<const Blueprint> blueprint, const GraphData& graph,
               std::shared_ptr<Resources> resources);

/// Fills `bases` with each port's buffer, in the order of `plan.ports`, or throws. Outputs may be
/// left out if `inputs_only`.
void bind_ports(const PlanData& plan, std::span<const Binding> bindings, std::byte** bases,
                bool inputs_only = false);

}  // namespace keirin::detail
