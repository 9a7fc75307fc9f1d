// The tuner's own buffers for one problem, on which every candidate is timed and checked.
#pragma once

#include "src/check/tensor.hpp"
#include "src/core/log.hpp"
#include "src/select/registry.hpp"

namespace keirin::detail {

/// Whatever does the problem on the race's buffers: a kernel, and any copies around it.
struct Runnable {
  std::size_t workspace_bytes = 0;
  std::function<void(std::byte* workspace, int threads)> run = {};
};

/// Where races are run.
struct Venue {
  Device& device;
  ThreadPool& pool;
  int threads;
  const EngineList& engines;
  const Log& log;
};

class RaceBuffers {
 public:
  /// What they take, on the device and the host, before any candidate adds to it.
  static std::size_t bytes_for(const Problem& problem, const Venue& venue, bool cold_cache);

  RaceBuffers(const Problem& problem, const Venue& venue, bool cold_cache);

  const Venue& venue() const { return venue_; }
  /// An overwritten operand has the result's buffer.
  std::byte* operand(int slot) const { return operands_[slot]->data(); }
  /// Memory for what a candidate makes from constants, which `make` fills. Candidates that give
  /// the same key share it, unless that is empty.
  std::byte* derive(const std::string& key, std::size_t bytes,
                    const std::function<void(std::byte*)>& make);
  /// All runnables share one, which grows to suit them.
  std::byte* workspace(std::size_t bytes);

  /// Whether a run may follow another at once, with nothing to restore or evict between them.
  bool can_repeat() const { return !in_place_ && !is_cold(); }
  bool is_cold() const { return eviction_ != nullptr; }
  /// The seconds that so many runs take together.
  double time(const Runnable& runnable, int threads, int repeats);
  /// Runs it afresh, and tells what it did wrong. Its notes bear on the allowance.
  Findings check(const Runnable& runnable, int threads, std::span<const Note> notes);

 private:
  PlanPort port_of(int slot) const;
  std::vector<Expected> expected(int slot, const Positions& positions) const;
  void evict_caches() const;

  const Problem& problem_;
  const Venue& venue_;
  std::vector<std::shared_ptr<GuardedTensor>> operands_;
  std::shared_ptr<GuardedTensor> in_place_;  ///< The result's, if it is an input's too.
  std::optional<GuardedMemory> workspace_;
  std::multimap<std::string, GuardedMemory> derived_;
  std::shared_ptr<void> eviction_;
};

}  // namespace keirin::detail
