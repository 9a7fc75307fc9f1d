#pragma once

#include <map>

#include "python/graph.hpp"

namespace bindings {

/// Python's Plan, which checks arrays against its ports.
class PlanWithPorts {
 public:
  struct SettledPort : Port {
    const TensorSpec* spec;  ///< The plan owns it.
    std::string subject;     ///< Of complaints, as in `run: input "x"`.
  };

  /// Its runtime's dict of the callables of kernels. It comes first, to outlive the plan.
  const nb::object kernels;

  /// `gpu` is the index of the one that the plan runs on, if any.
  PlanWithPorts(Plan plan, const std::vector<Port>& ports, std::optional<int> gpu,
                nb::object runtime_kernels);

  const Plan& plan() const { return plan_; }
  std::optional<int> gpu() const { return gpu_; }
  const std::vector<SettledPort>& ports() const { return ports_; }
  /// `key` is a tensor or a name.
  const SettledPort& port(nb::handle key) const;

 private:
  Plan plan_;
  std::optional<int> gpu_;
  std::vector<SettledPort> ports_;
  std::multimap<std::string, std::size_t, std::less<>> by_name_;
};

}  // namespace bindings
