// Taking a graph through the planner's stages, for a plan, an explanation or a list of candidates.
#pragma once

#include "src/plan/cache.hpp"
#include "src/plan/plan_data.hpp"
#include "src/tune/archive.hpp"

namespace keirin::detail {

struct RuntimeData {
  std::shared_ptr<Resources> resources;
  int threads;
  Log log;
  BlueprintCache cache;
  Archive archive;
  Registry registry = {};

  const DeviceFacts& facts() const { return resources->device->facts(); }
};

/// Throws unless it is 0, for the default, or a number of threads that a pool can have.
void check_threads(int threads);

/// `pinned`, if given, must do its piece.
Plan plan_graph(RuntimeData& runtime, const Graph& graph, const PlanOptions& options,
                const Candidate* pinned = nullptr);
Explanation explain_graph(RuntimeData& runtime, const Graph& graph, const PlanOptions& options);
/// The result may outlive all the arguments.
Candidates::Next list_candidates(const RuntimeData& runtime, const Graph& graph,
                                 const Filter& filter, const Numerics& numerics);

}  // namespace keirin::detail
