#include "src/plan/cache.hpp"

#include <cmath>

#include "src/core/key.hpp"

namespace keirin::detail {
namespace {

/// Enough for one layer, so that its key is allocated once.
constexpr std::size_t usual_key_bytes = 1024;

void append_numerics(std::string& key, const Numerics& numerics) {
  const auto& [math, accumulation, deterministic] = numerics;
  append_bytes(key, math, accumulation, deterministic);
}

void append_text(std::string& key, const std::string& text) {
  append_bytes(key, text.size());
  key += text;
}

/// The structured binding stops compiling when Filter gains a field.
void append_filter(std::string& key, const Filter& filter) {
  const auto& [keep, skip, deny, exclude, allow, workspace, predicate, skip_first, limit] = filter;
  append_bytes(key, workspace, skip_first, limit);
  for (const auto* tags : {&keep, &skip, &deny}) {
    append_bytes(key, tags->size());
    for (const std::string& tag : *tags) append_text(key, tag);
  }
  for (const auto* notes : {&exclude, &allow}) {
    append_bytes(key, notes->size());
    for (const Note note : *notes) append_bytes(key, note);
  }
}

}  // namespace

bool can_cache(const PlanOptions& options) {
  const bool may_be_cut_short = options.tuning.progress || std::isfinite(options.tuning.deadline);
  return !options.filter.predicate && (options.effort == Effort::heuristic || !may_be_cut_short);
}

std::string cache_key(const GraphData& graph, const Selection& selection,
                      const PlanOptions& options, const Candidate* pinned, int store_generation) {
  std::string key;
  key.reserve(usual_key_bytes);
  append_bytes(key, selection.engines.generation, selection.threads,
               pinned != nullptr ? pinned->piece() : -1);
  if (pinned != nullptr) {
    append_text(key, pinned->tag());
    append_numerics(key, pinned->problem().numerics);
  }
  append_bytes(key, options.effort, options.tuning.memory_limit, options.tuning.cold_cache,
               options.effort == Effort::heuristic ? store_generation : 0, options.pin.size());
  for (const std::string& tag : options.pin) append_text(key, tag);
  append_numerics(key, options.numerics);
  append_filter(key, selection.filter);
  append_key(key, graph);
  return key;
}

struct BlueprintCache::Entry {
  std::string key;
  std::size_t bytes = 0;  ///< 0 until it is made.
  LongMutex making;
  Shared blueprint;
};

BlueprintCache::Shared BlueprintCache::find_or_make(std::string key,
                                                    const std::function<Shared()>& make) {
  const std::shared_ptr<Entry> entry = find_or_add(std::move(key));
  const std::lock_guard making(entry->making);
  if (entry->blueprint) {
    const std::lock_guard lock(mutex_);
    ++statistics_.hits;
    return entry->blueprint;
  }
  try {
    settle(*entry, make());
  } catch (...) {
    settle(*entry, nullptr);
    throw;
  }
  return entry->blueprint;
}

void BlueprintCache::count_miss() {
  const std::lock_guard lock(mutex_);
  ++statistics_.misses;
}

void BlueprintCache::clear() {
  const std::lock_guard lock(mutex_);
  while (!by_recency_.empty()) erase(by_recency_.begin());
}

CacheStatistics BlueprintCache::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

std::shared_ptr<BlueprintCache::Entry> BlueprintCache::find_or_add(std::string key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    by_recency_.splice(by_recency_.begin(), by_recency_, found->second);
  } else {
    Entries added = {std::make_shared<Entry>()};
    added.front()->key = std::move(key);
    by_key_.emplace(added.front()->key, added.begin());
    by_recency_.splice(by_recency_.begin(), added);
  }
  return by_recency_.front();
}

/// Charges for an entry that has been made, or drops one that could not be.
void BlueprintCache::settle(Entry& entry, Shared blueprint) {
  const std::lock_guard lock(mutex_);
  entry.blueprint = std::move(blueprint);
  ++statistics_.misses;
  const auto found = by_key_.find(entry.key);
  if (found == by_key_.end() || found->second->get() != &entry) return;
  if (entry.blueprint) entry.bytes = entry.key.capacity() + entry.blueprint->host_bytes();
  statistics_.bytes += entry.bytes;
  if (!entry.blueprint || entry.bytes > byte_limit_) erase(found->second);
  while (statistics_.bytes > byte_limit_) erase(std::prev(by_recency_.end()));
}

void BlueprintCache::erase(Entries::iterator position) {
  statistics_.bytes -= (*position)->bytes;
  by_key_.erase((*position)->key);
  by_recency_.erase(position);
}

}  // namespace keirin::detail
