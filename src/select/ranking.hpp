// The candidates for one problem, best first: needs, priorities, configs and filters.
#pragma once

#include "src/select/candidate.hpp"

namespace keirin::detail {

/// Everything but the problem that a ranking depends on.
struct Selection {
  const EngineList& engines;
  const DeviceFacts& device;
  int threads;
  const Filter& filter;

  Selection with(const Filter& other) const { return {engines, device, threads, other}; }
};

/// For steps that must be done whatever the caller's filter says.
const Filter& no_filter();

bool mentions_any(const std::string& tag, const std::vector<std::string>& parts);

/// No engine is taken from a tier while one from an earlier tier can do the work in any way.
enum class Tier : std::uint8_t {
  preferred,
  fallback,
  inexact,  ///< The planner has turned an exact sum of integers into one in f32.
  reference
};

/// Why engines and candidates were left out. A piece is put to an engine in several forms, and
/// the reason worth telling is from the form that got furthest.
class Reasons {
 public:
  enum class Stage : std::uint8_t {
    device,
    aliasing,
    needs,
    configs,
    filter,
    accepted,
    passed_over
  };

  /// `need` is the position of the need that failed. Without a reason, nothing is held against it.
  void record(const std::string& name, Stage stage, std::string reason = {}, int need = 0);
  std::vector<Refusal> refusals() const;

 private:
  struct Entry {
    Refusal refusal;
    std::pair<Stage, int> progress;
  };
  std::vector<Entry> entries_;
};

/// An engine whose needs a problem meets.
struct RankedEngine {
  const std::shared_ptr<const RegisteredEngine>* source;
  const PriorityRule* rule;
  Tier tier;

  const Engine& engine() const { return (*source)->engine; }
};

// Refusals are put into words only if `reasons` is given.

/// By tier, then priority, then name. It is cheap, since no engine is asked for its configs.
std::vector<RankedEngine> rank_engines(const Selection& selection, const Problem& problem,
                                       Reasons* reasons = nullptr);

/// One for each of the engine's configs for the main step that passes the filter, best first.
std::vector<Candidate> candidates_of(const Selection& selection,
                                     const std::shared_ptr<const Alternative>& alternative,
                                     int piece, const RankedEngine& ranked,
                                     Reasons* reasons = nullptr);

/// The best that has a candidate, or null.
const Engine* first_engine_for(const Selection& selection, Problem problem);

}  // namespace keirin::detail
