// The tuner's own buffers for one problem, on which every candidate is timed and checked.
#pragma once

#include <map>

#include "src/core/log.hpp"
#include "src/select/registry.hpp"

namespace keirin::detail {

using Bytes = std::vector<std::byte>;

/// Device memory between two guard zones. All of it starts as poison, a NaN in each float type.
class Guarded {
 public:
  static constexpr std::size_t guard_bytes = 16384;

  Guarded(Device& device, std::size_t bytes);

  std::byte* data() const { return static_cast<std::byte*>(memory_.get()) + guard_bytes; }
  std::size_t bytes() const { return bytes_; }
  Bytes download() const;
  /// These two are about all but the first `used` bytes of the data.
  void poison(std::size_t used) const;
  bool is_poison(std::size_t used) const;

 private:
  Device* device_;
  std::size_t bytes_;
  std::shared_ptr<void> memory_;
};

/// Whatever does the rig's problem on the rig's buffers: a kernel, and any copies around it.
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

class Rig {
 public:
  /// What a rig takes, on the device and the host, before any candidate adds to it.
  static std::size_t bytes_for(const Problem& problem, const Venue& venue, bool cold_cache);

  Rig(const Problem& problem, const Venue& venue, bool cold_cache);

  const Problem& problem() const { return problem_; }
  const Venue& venue() const { return venue_; }
  /// An overwritten operand has the result's buffer.
  const Guarded& buffer(int slot) const { return operands_[holder_of(slot)].buffer; }
  /// What that buffer holds before a run, in host memory.
  const Bytes& initial(int slot) const { return operands_[holder_of(slot)].initial; }

  /// Memory for what a candidate makes from constants, which `make` fills. Candidates that give
  /// the same key share it, unless that is empty.
  std::byte* derive(const std::string& key, std::size_t bytes,
                    const std::function<void(std::byte*)>& make);
  /// All runnables share one, which grows to suit them.
  const Guarded& workspace(std::size_t bytes);

  /// Whether a run may follow another at once, with nothing to restore or evict between them.
  bool can_repeat() const { return !is_in_place_ && !eviction_; }
  bool is_cold() const { return eviction_.has_value(); }
  /// The seconds that so many runs take together.
  double time(const Runnable& runnable, int threads, int repeats);

  /// Mends whatever earlier runs may have spoilt, and poisons the outputs and the workspace.
  void reset();
  bool derived_guards_are_intact() const;

 private:
  struct Held {
    Guarded buffer;
    Bytes initial;
  };

  int holder_of(int slot) const;
  void restore(int slot) const;
  void evict_caches() const;

  const Problem& problem_;
  const Venue& venue_;
  bool is_in_place_ = false;
  std::vector<Held> operands_;
  std::optional<Guarded> workspace_;
  std::optional<Guarded> eviction_;
  std::multimap<std::string, Guarded> derived_;
};

}  // namespace keirin::detail
