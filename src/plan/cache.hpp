// The plan cache. It holds blueprints, so no weights.
#pragma once

#include <keirin/runtime.hpp>
#include <list>
#include <unordered_map>

#include "src/core/fork.hpp"
#include "src/graph/graph_data.hpp"
#include "src/plan/blueprint.hpp"
#include "src/select/ranking.hpp"

namespace keirin::detail {

/// Whether a plan with these options depends on nothing that a key cannot hold.
bool can_cache(const PlanOptions& options);
/// Everything that the choice depends on. `store_generation` is the archive's.
std::string cache_key(const GraphData& graph, const Selection& selection,
                      const PlanOptions& options, const Candidate* pinned, int store_generation);

/// Drops the least recently used when it is over its limit.
class BlueprintCache {
 public:
  using Shared = std::shared_ptr<const Blueprint>;

  explicit BlueprintCache(std::size_t byte_limit) : byte_limit_(byte_limit) {}

  bool is_on() const { return byte_limit_ != 0; }
  /// When several threads ask for one key, one calls `make` and the others wait for it.
  Shared find_or_make(std::string key, const std::function<Shared()>& make);
  /// For a blueprint that was made without asking the cache.
  void count_miss();
  void clear();
  CacheStatistics statistics() const;

 private:
  struct Entry;
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::shared_ptr<Entry> find_or_add(std::string key);
  void settle(Entry& entry, Shared blueprint);
  void erase(Entries::iterator position);

  const std::size_t byte_limit_;
  mutable BriefMutex mutex_;
  Entries by_recency_;  ///< The most recent first.
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
  CacheStatistics statistics_;
};

}  // namespace keirin::detail
