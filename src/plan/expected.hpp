// The right values of chosen elements of a graph's output, from the reference engine.
#pragma once

#include "src/plan/plan_data.hpp"

namespace keirin::detail {

/// As `Runtime::reference`. It works on the host, whatever the plan's device.
std::vector<Expected> expected_values(const EngineList& engines, const GraphData& graph,
                                      const PlanData& plan, std::span<const Binding> inputs,
                                      Uid output, std::span<const std::int64_t> positions);

}  // namespace keirin::detail
