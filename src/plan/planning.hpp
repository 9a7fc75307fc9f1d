// Taking a graph through the planner's passes, for a plan, an explanation or a list of candidates.
#pragma once

#include "src/plan/cache.hpp"
#include "src/plan/plan_data.hpp"
#include "src/tune/tuner.hpp"

namespace keirin::detail {

struct RuntimeData {
  std::shared_ptr<Resources> resources;
  int threads;
  Log log;
  PlanCache cache;
  Archive archive;
  Registry registry = {};
  /// Whether planning calls the caller's own functions, which must stay on the caller's thread.
  std::atomic<bool> calls_back = false;

  const DeviceFacts& facts() const { return resources->device->facts(); }
  static RuntimeData& of(const Runtime& runtime) { return *runtime.data_; }
};

/// Throws unless it is 0, for the default, or a number of threads that a pool can have.
void check_threads(int threads);
void check_options(const PlanOptions& options);

/// The planner's passes, with one set of options and the engines that the runtime has now.
class Planner {
 public:
  /// `pinned`, if given, must do its piece.
  Planner(RuntimeData& runtime, const PlanOptions& options, const Candidate* pinned = nullptr);

  Plan plan(const Graph& graph) const;
  Explanation explain(const Graph& graph) const;

  // The two halves of `plan`, for a graph with symbolic sizes.

  /// All that holds at any size.
  std::shared_ptr<const Outline> outline(const GraphData& graph) const;
  /// The rest. If `sibling` is given, which is of the same outline, it lends the fixed forms their
  /// kernels.
  std::shared_ptr<const Blueprint> blueprint(std::shared_ptr<const Outline> outline,
                                             const SizeValues& values = {},
                                             const Blueprint* sibling = nullptr) const;
  /// Differs whenever new engines or races may change what those two give.
  std::pair<std::uint64_t, int> generation() const;

 private:
  std::shared_ptr<const Outline> lowered(const GraphData& rewritten, Pieces pieces) const;
  Pieces sharing() const;
  std::shared_ptr<const Blueprint> cached_blueprint(const GraphData& graph) const;
  /// None if no race, old or new, can bear on the plan.
  std::optional<Tuner> tuner_for(const Outline& outline) const;

  RuntimeData& runtime_;
  const PlanOptions& options_;
  const Candidate* const pinned_;
  const std::shared_ptr<const EngineList> engines_;
  const Selection selection_;
};

/// The result may outlive all the arguments.
Candidates::Next list_candidates(const RuntimeData& runtime, const Graph& graph,
                                 const Filter& filter, const Numerics& numerics);

}  // namespace keirin::detail
