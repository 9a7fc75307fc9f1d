#include "src/plan/cache.hpp"

#include <cmath>

#include "src/core/key.hpp"

namespace keirin::detail {
namespace {

/// Enough for one layer, so that its key is allocated once.
constexpr std::size_t usual_key_bytes = 1024;

void append_numerics(std::string& key, const Numerics& numerics) {
  const auto& [math, accumulation, deterministic, byte_activations] = numerics;
  append_bytes(key, math, accumulation, deterministic, byte_activations);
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
  append_bytes(key, PlanCache::Holds::blueprint, selection.engines.generation, selection.threads,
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

struct PlanCache::Entry {
  std::string key;
  LongMutex making;
  Value value;  ///< Empty until it is made.
};

std::shared_ptr<const void> PlanCache::find_object(std::string_view key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end() || !(*found->second)->value.object) return nullptr;
  by_recency_.splice(by_recency_.begin(), by_recency_, found->second);
  ++statistics_.hits;
  return by_recency_.front()->value.object;
}

std::shared_ptr<const void> PlanCache::find_or_make_object(std::string key,
                                                           const std::function<Value()>& make) {
  const std::shared_ptr<Entry> entry = find_or_add(std::move(key));
  const std::lock_guard making(entry->making);
  if (entry->value.object) {
    const std::lock_guard lock(mutex_);
    ++statistics_.hits;
    return entry->value.object;
  }
  try {
    settle(*entry, make());
  } catch (...) {
    settle(*entry, {});
    throw;
  }
  return entry->value.object;
}

void PlanCache::count_miss() {
  const std::lock_guard lock(mutex_);
  ++statistics_.misses;
}

void PlanCache::forget(std::string_view prefix) {
  Entries dropped;
  const std::lock_guard lock(mutex_);
  for (auto next = by_recency_.begin(); next != by_recency_.end();) {
    const auto position = next++;
    if ((*position)->key.starts_with(prefix)) drop(position, dropped);
  }
}

CacheStatistics PlanCache::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

std::shared_ptr<PlanCache::Entry> PlanCache::find_or_add(std::string key) {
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
void PlanCache::settle(Entry& entry, Value value) {
  Entries dropped;
  const std::lock_guard lock(mutex_);
  entry.value = std::move(value);
  ++statistics_.misses;
  const auto found = by_key_.find(entry.key);
  if (found == by_key_.end() || found->second->get() != &entry) return;
  entry.value.bytes += entry.key.capacity();
  statistics_.bytes += entry.value.bytes;
  if (const auto& shared = entry.value.shared; shared && shared->holders++ == 0) {
    statistics_.bytes += shared->bytes;
  }
  if (!entry.value.object || entry.value.bytes > byte_limit_) drop(found->second, dropped);
  while (statistics_.bytes > byte_limit_) drop(std::prev(by_recency_.end()), dropped);
}

void PlanCache::drop(Entries::iterator position, Entries& dropped) {
  statistics_.bytes -= (*position)->value.bytes;
  if (const auto& shared = (*position)->value.shared; shared && --shared->holders == 0) {
    statistics_.bytes -= shared->bytes;
  }
  by_key_.erase((*position)->key);
  dropped.splice(dropped.end(), by_recency_, position);
}

}  // namespace keirin::detail
