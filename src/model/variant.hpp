// One graph of a stage, lowered once, and the plans that are made of it for each set of sizes.
#pragma once

#include <map>

#include "src/model/trace.hpp"
#include "src/plan/planning.hpp"

namespace keirin::detail {

class Variant {
 public:
  /// The trace's outputs have been declared.
  Variant(const TraceData& trace, const Runtime& runtime, const Planner& planner);
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;
  ~Variant();

  /// None if the graph does not hold for these inputs, or the runtime's engines have changed.
  std::optional<Plan> plan_for(std::span<const Array> inputs, const Planner& planner);
  /// For the inputs that it was traced with.
  Plan first_plan(std::span<const Array> inputs, const Planner& planner);

  std::atomic<std::int64_t> last_use = 0;  ///< How many traces its stage had made by then.

 private:
  /// Sizes may differ in their kernels' packings, and each kind needs its own addresses.
  struct Packed {
    std::shared_ptr<const BoundConstants> constants;
    PlanCache::SharedCharge charge;  ///< For what the first kind does not have.
  };

  std::string key_for(std::span<const std::int64_t> variables) const;
  Plan cached_plan(std::string key, const SizeValues& values, const Planner& planner);
  PlanCache::Value new_plan(const SizeValues& values, const Planner& planner);
  std::shared_ptr<Packed> packed_for(const Blueprint& blueprint);

  const Runtime runtime_;
  const std::uint64_t id_;
  const std::pair<std::uint64_t, int> generation_;
  const Assumptions assumptions_;
  const GraphData graph_;  ///< Only its tensors are kept, for their constants.
  const std::shared_ptr<const Outline> outline_;
  const std::shared_ptr<const NamedPorts> ports_;

  BriefMutex mutex_;
  std::shared_ptr<const Blueprint> first_blueprint_;
  std::map<std::string, std::weak_ptr<Packed>> packed_;
  /// These two outlive the plans in the cache. Any other kind goes with the last plan that has it.
  std::shared_ptr<Packed> first_packed_;
  std::shared_ptr<Packed> latest_packed_;
};

}  // namespace keirin::detail
