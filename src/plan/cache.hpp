// The plan cache. For graphs it holds blueprints, so no weights. For a model it holds plans, and
// is charged for the packings that they need beyond those which the model keeps anyway.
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
class PlanCache {
 public:
  /// The first byte of a key, which says what type its value has.
  enum class Holds : std::uint8_t { blueprint, plan };
  /// Memory that several values share. It counts once while any of them is held.
  struct SharedCharge {
    std::size_t bytes = 0;
    int holders = 0;
  };
  struct Value {
    std::shared_ptr<const void> object = {};
    std::size_t bytes = 0;
    std::shared_ptr<SharedCharge> shared = {};
  };

  explicit PlanCache(std::size_t byte_limit) : byte_limit_(byte_limit) {}

  bool is_on() const { return byte_limit_ != 0; }
  /// It takes at most half of the limit, or the plans that need a large packing could not be kept.
  SharedCharge charge_for(std::size_t bytes) const { return {std::min(bytes, byte_limit_ / 2)}; }
  /// Null unless it has been made.
  template <class T>
  std::shared_ptr<const T> find(std::string_view key) {
    return std::static_pointer_cast<const T>(find_object(key));
  }
  /// When several threads ask for one key, one calls `make` and the others wait for it.
  template <class T>
  std::shared_ptr<const T> find_or_make(std::string key, const std::function<Value()>& make) {
    return std::static_pointer_cast<const T>(find_or_make_object(std::move(key), make));
  }
  /// For a blueprint that was made without asking the cache.
  void count_miss();
  /// Drops all whose keys begin so.
  void forget(std::string_view prefix = {});
  CacheStatistics statistics() const;

 private:
  struct Entry;
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::shared_ptr<const void> find_object(std::string_view key);
  std::shared_ptr<const void> find_or_make_object(std::string key,
                                                  const std::function<Value()>& make);
  std::shared_ptr<Entry> find_or_add(std::string key);
  void settle(Entry& entry, Value value);
  /// The caller destroys `dropped` once it has released the lock, since a plan takes others.
  void drop(Entries::iterator position, Entries& dropped);

  const std::size_t byte_limit_;
  mutable BriefMutex mutex_;
  Entries by_recency_;  ///< The most recent first.
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
  CacheStatistics statistics_;
};

}  // namespace keirin::detail
