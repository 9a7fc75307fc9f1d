// Makes a case's plans, and takes note of what they are.
#pragma once

#include <keirin/runtime.hpp>

#include "cli/report/outcome.hpp"

namespace keirin::cli {

/// Plans twice, to time both and to see that the second finds the first in the cache. The error is
/// that no engine is left; any other is thrown.
Result<Plan> plan_twice(const Runtime& runtime, const Graph& graph, const PlanOptions& options,
                        Side& side);

/// The same, but `options.filter.keep` need only hold for the principal step, as --impl says.
/// Throws Skip if the filter by name leaves no engine.
Plan plan_principal(const Runtime& runtime, const Graph& graph, PlanOptions options, Side& side);

/// Whether a step is left to the reference engine although its types are for others to take.
bool fell_back(const Plan& plan);
void describe(const Plan& plan, Side& side);

inline constexpr std::string_view cannot_run = "cannot run it";
/// Why timing the peer's plan would say nothing about the peer, or else nothing: it does not read
/// the `source` type or the weights as they are, or has only reference code for narrow types.
std::string_view obstacle_of(const Plan& peer, const Plan& ours, Type source);

}  // namespace keirin::cli
