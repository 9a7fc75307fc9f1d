#pragma once

#include <map>

#include "python/bindings.hpp"

namespace bindings {

/// Python's Plan, which checks arrays against its ports.
class PlanWithPorts {
 public:
  struct Port : PlanPort {
    Access access;
    std::string subject;  ///< Of complaints, as in `run: input "x"`.
  };

  /// Its runtime's dict of the callables of kernels. It comes first, to outlive the plan.
  const nb::object kernels;

  /// `gpu` is the index of the one that the plan runs on, if any.
  PlanWithPorts(Plan plan, std::optional<int> gpu, nb::object runtime_kernels);

  const Plan& plan() const { return plan_; }
  std::optional<int> gpu() const { return gpu_; }
  const std::vector<Port>& ports() const { return ports_; }
  /// `key` is a tensor or a name.
  const Port& port(nb::handle key) const;

 private:
  Plan plan_;
  std::optional<int> gpu_;
  std::vector<Port> ports_;
  std::multimap<std::string, std::size_t, std::less<>> by_name_;
};

}  // namespace bindings
