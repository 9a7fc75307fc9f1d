// Racing candidates, what a race finds, and the Store that keeps it. See docs/tuning.md.
#pragma once

#include <functional>
#include <keirin/problem.hpp>
#include <limits>
#include <memory>

namespace KEIRIN_API keirin {

namespace detail {
struct StoreData;
}

/// A deterministic plan takes the first candidate at every effort, and ignores the store.
enum class Effort : std::uint8_t {
  heuristic,   ///< The stored winner if there is one, else the first candidate. Nothing is timed.
  measure,     ///< Races the best few candidates of each engine, unless that has been done before.
  exhaustive,  ///< Likewise, with all candidates.
};
KEIRIN_NAMES(Effort, heuristic, measure, exhaustive);

/// Where a race stands: `tag` is about to be built, in round 0, or timed.
struct Progress {
  const Problem& problem;
  int piece;  ///< Counted from 0.
  int pieces;
  int round;
  std::string_view tag;
};

/// How to race. The limits hold for all the pieces of a plan together.
struct Tuning {
  /// In seconds. The race under way then ends with its best so far, and no other starts.
  double deadline = std::numeric_limits<double>::infinity();
  /// In bytes, for the tuner's buffers, workspace and packed weights.
  std::size_t memory_limit = std::size_t{2} << 30;
  bool cold_cache = false;  ///< Evicts the caches before each run. Such races are kept apart.
  /// Returning false cancels, with the same effect as the deadline. It must not start a race.
  std::function<bool(const Progress&)> progress = {};
  /// In seconds; the steady clock by default. Runs are timed by `Device::time`.
  std::function<double()> clock = {};
};

enum class Verdict : std::uint8_t {
  won,           ///< And passed the check.
  lost,          ///< It was timed, but not checked.
  dropped,       ///< So clearly slower that it left the race early.
  disqualified,  ///< It failed the check, threw, or did not build.
  skipped,       ///< There was no time or memory for it.
};
KEIRIN_NAMES(Verdict, won, lost, dropped, disqualified, skipped);

std::string_view name_of(Verdict verdict);
std::optional<Verdict> verdict_named(std::string_view name);

/// How one candidate did, on one number of threads.
struct Measurement {
  std::string tag;
  std::string version = {};  ///< Of its engine.
  int threads = 1;
  Verdict verdict = Verdict::skipped;
  double seconds = 0;  ///< Of a run in its best round, with the layout copies. 0 if it has none.
  double spread = 0;   ///< How far the lower quartile of its rounds lies above that, as a fraction.
  std::size_t workspace_bytes = 0;
  std::string reason = {};  ///< Why it was disqualified or skipped.

  bool operator==(const Measurement&) const = default;
};

/// Times are only ever compared within one race.
struct Race {
  // The key.
  std::string problem;  ///< As `Problem::text` gives it.
  std::string device;   ///< Its model and instruction set.
  int threads = 1;
  bool cold_cache = false;

  std::int64_t time = 0;                       ///< When it was run, in seconds since 1970.
  std::vector<Measurement> measurements = {};  ///< In the heuristic's order.
};

/// A file of races, which many threads and processes may use at once. A missing file is an empty
/// store, and only `merge` creates one. Any failure is an Error of code `store`.
class Store {
 public:
  /// KEIRIN_STORE if that is set, else keirin/store.sqlite in the user's cache folder. Empty if
  /// KEIRIN_STORE is "none", or there is no such folder.
  static std::string default_path();

  explicit Store(const std::string& path, bool read_only = false);

  std::vector<Race> races() const;
  std::vector<Race> races_with_key_of(const Race& race) const;
  /// Adds all or none, and returns how many were new to it. A race replaces any with its key that
  /// is no newer and has no other candidate.
  std::size_t merge(std::span<const Race> races);
  /// Returns how many it removed.
  std::size_t prune(const std::function<bool(const Race&)>& is_unwanted);

 private:
  std::shared_ptr<detail::StoreData> data_;
};

}  // namespace keirin
