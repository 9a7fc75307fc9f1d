// Compiled with -fno-exceptions, as some users' programs are.
#include <keirin/check.hpp>
#include <keirin/keirin.hpp>
#include <keirin/needs.hpp>

bool plans_and_runs(const keirin::Runtime& runtime, const keirin::Graph& graph,
                    std::span<const keirin::Binding> bindings) {
  const keirin::Result<keirin::Plan> plan = runtime.try_plan(graph);
  return plan && !plan->try_run(bindings);
}
