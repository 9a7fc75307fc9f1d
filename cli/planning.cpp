#include "cli/planning.hpp"

#include <cmath>

#include "cli/drivers/skip.hpp"

namespace keirin::cli {
namespace {

bool is_wide(const Operand& operand) { return bits_of(operand.spec.type) > bits_of(f32); }

bool is_fallback(const PlanStep& step) {
  return std::ranges::count(step.notes, Note::reference) > 0 &&
         std::ranges::none_of(step.problem.operands, is_wide);
}

/// The first step with products, or else the first that is more than a copy or a pointwise
/// function.
const PlanStep& principal_step(const Plan& plan) {
  return *std::ranges::min_element(plan.steps(), {}, [](const PlanStep& step) {
    const Problem& problem = step.problem;
    return std::tuple(step.layout_copy, problem.kind() == OpKind::pointwise,
                      problem.multiply_adds() == 0);
  });
}

bool reads(const Problem& problem, Type type) {
  return std::ranges::any_of(problem.operands, [&](const Operand& operand) {
    return operand.spec.type == type && operand.access != Access::written &&
           operand.role != Role::extra;
  });
}

}  // namespace

Result<Plan> plan_twice(const Runtime& runtime, const Graph& graph, const PlanOptions& options,
                        Side& side) {
  const auto plan = [&] { return runtime.try_plan(graph, options); };
  side = {};
  Result<Plan> first = timed(side.plan_seconds, plan);
  if (!first && first.error().code() != ErrorCode::unsupported) first.error().raise();
  if (!first) return first;
  // A plan that a deadline may have cut short is not cached.
  if (options.effort != Effort::heuristic && std::isfinite(options.tuning.deadline)) {
    describe(*first, side);
    return first;
  }
  const std::uint64_t hits = runtime.cache_statistics().hits;
  Result<Plan> second = timed(side.cached_plan_seconds, plan);
  describe(*second, side);
  if (runtime.cache_statistics().hits == hits) {
    throw std::runtime_error("the second plan of the same graph missed the plan cache");
  }
  return second;
}

Plan plan_principal(const Runtime& runtime, const Graph& graph, PlanOptions options, Side& side) {
  Result<Plan> plan = plan_twice(runtime, graph, options, side);
  if (plan || (options.filter.keep.empty() && options.filter.skip.empty())) return *plan;
  // The other steps keep the candidates that they have without the filter.
  Words kept = std::exchange(options.filter.keep, {});
  if (const Result<Plan> usual = runtime.try_plan(graph, options); usual && !kept.empty()) {
    const PlanStep& principal = principal_step(*usual);
    for (const PlanStep& step : usual->steps()) {
      const bool other =
          step.problem.kind() != principal.problem.kind() && step.tag != principal.tag;
      if (other) kept.push_back(step.tag);
    }
    options.filter.keep = kept;
    plan = plan_twice(runtime, graph, options, side);
  }
  if (!plan) throw Skip{"Skip-impl option hit", plan.error().what()};
  return *plan;
}

bool fell_back(const Plan& plan) { return std::ranges::any_of(plan.steps(), is_fallback); }

std::string_view obstacle_of(const Plan& peer, const Plan& ours, Type source) {
  if (peer.steps().empty()) return {};
  const PlanStep& step = principal_step(peer);
  const auto weights_of = [&](const Problem& problem) {
    return problem.has(Role::w) ? problem[Role::w].type : source;
  };
  const Type weights = weights_of(step.problem);
  const bool widened = bits_of(weights) > bits_of(weights_of(principal_step(ours).problem));
  if (widened || !reads(step.problem, source)) return cannot_run;
  // A plugin may call its code a reference without the note, which would keep it out of races.
  const bool is_reference = std::ranges::count(step.notes, Note::reference) > 0 ||
                            step.tag.find("impl=ref") != std::string::npos;
  const bool usual_types =
      is_integer(source) || std::min(bits_of(source), bits_of(weights)) >= bits_of(f32);
  return is_reference && !usual_types ? "only reference code" : "";
}

/// A step that fell back lends the plan its name, so that it shows.
void describe(const Plan& plan, Side& side) {
  side.workspace_bytes = plan.workspace_bytes();
  side.steps.clear();
  for (const PlanStep& step : plan.steps()) side.steps.push_back(step.tag);
  if (side.steps.empty()) return;
  const auto fallback = std::ranges::find_if(plan.steps(), is_fallback);
  side.tag = fallback == plan.steps().end() ? principal_step(plan).tag : fallback->tag;
}

}  // namespace keirin::cli
