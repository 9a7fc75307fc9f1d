#include "src/tune/tuner.hpp"

#include <fmt/format.h>

#include <chrono>
#include <set>

#include "src/core/caught.hpp"
#include "src/select/candidate.hpp"
#include "src/select/summary.hpp"

namespace keirin::detail {
namespace {

/// At effort `measure`. An engine's estimate is seldom wrong by more places than this.
constexpr int configs_per_engine = 3;

bool is_about(const Measurement& measurement, const Candidate& entrant) {
  return measurement.tag == entrant.tag() && measurement.version == entrant.engine().version;
}

bool has_run_in(const Race& race, const Candidate& entrant) {
  return std::ranges::any_of(race.measurements, [&](const Measurement& measurement) {
    return is_about(measurement, entrant) && measurement.verdict != Verdict::skipped;
  });
}

const Measurement* disqualification_of(const Candidate& entrant, const std::vector<Race>& races) {
  for (const Race& race : races) {
    for (const Measurement& each : race.measurements) {
      if (each.verdict == Verdict::disqualified && is_about(each, entrant)) return &each;
    }
  }
  return nullptr;
}

/// Each engine's first candidate for each way to adapt the step, and its next few unless it is a
/// fallback.
bool is_short_listed(std::span<const Candidate> entrants, const Candidate& entrant) {
  int of_engine = 0;
  bool is_first_of_alternative = true;
  for (const Candidate& earlier : entrants.first(&entrant - entrants.data())) {
    if (&earlier.engine() != &entrant.engine()) continue;
    ++of_engine;
    if (&earlier.problem() == &entrant.problem()) is_first_of_alternative = false;
  }
  return is_first_of_alternative || (entrant.priority() >= 0 && of_engine < configs_per_engine);
}

/// The race as these entrants see it: without stale measurements or those of absent candidates.
Race view_of(const Race& race, const std::vector<Candidate>& entrants,
             const std::vector<Race>& races) {
  Race view = race;
  view.measurements.clear();
  for (const Candidate& entrant : entrants) {
    const Measurement* const fault = disqualification_of(entrant, races);
    for (const Measurement& each : race.measurements) {
      if (!is_about(each, entrant)) continue;
      const bool is_overruled = fault != nullptr && each.verdict != Verdict::disqualified;
      view.measurements.push_back(is_overruled ? *fault : each);
    }
  }
  return view;
}

/// Goes by the race that has the most of the entrants, and by the earliest listed of equals. Only
/// one with the heuristic's choice in it will do: any other was run under a filter, or before that
/// engine came or changed, and cannot tell whether its winner is better.
Decision decide_by(const std::vector<Race>& races, const std::vector<Candidate>& entrants) {
  Decision decision;
  const Candidate* favourite = nullptr;
  for (const Candidate& entrant : entrants) {
    if (const Measurement* fault = disqualification_of(entrant, races)) {
      decision.disqualified.push_back({fault->tag, "disqualified: " + fault->reason});
    } else if (favourite == nullptr) {
      favourite = &entrant;
    }
  }
  std::ptrdiff_t most = 0;
  for (const Race& race : races) {
    const auto count =
        std::ranges::count_if(entrants, [&](const Candidate& it) { return has_run_in(race, it); });
    if (count <= most || (favourite != nullptr && !has_run_in(race, *favourite))) continue;
    most = count;
    decision.race = view_of(race, entrants, races);
    decision.best = best_of(decision.race->measurements, race.threads);
  }
  return decision;
}

bool has_checked_winner(const Decision& decision) {
  return decision.best >= 0 && decision.race->measurements[decision.best].verdict == Verdict::won;
}

}  // namespace

/// The entrants that an effort calls for, as far as they fit into the memory limit.
class Tuner::Field {
 public:
  Field(const Tuner& tuner, const Problem& problem, const std::vector<Candidate>& entrants,
        const std::vector<Race>& races)
      : limit_(tuner.tuning_.memory_limit),
        held_(RaceBuffers::bytes_for(problem, tuner.venue_, tuner.tuning_.cold_cache)) {
    for (const Candidate& entrant : entrants) {
      if (disqualification_of(entrant, races) != nullptr) continue;
      const bool is_favourite = admitted.empty() && too_large.empty();
      const bool is_wanted =
          is_favourite || tuner.effort_ == Effort::exhaustive || is_short_listed(entrants, entrant);
      // Without the favourite, a race could not tell whether its winner is any better.
      const bool can_race = is_favourite || !admitted.empty();
      if (is_wanted) {
        (can_race && makes_room_for(entrant) ? admitted : too_large).push_back(&entrant);
      }
    }
  }

  /// Whether a new race would add nothing: these have all met, and the best of them was checked.
  bool is_settled_by(const Decision& decision) const {
    if (admitted.empty()) return too_large.empty() || decision.race;
    return has_checked_winner(decision) &&
           std::ranges::all_of(admitted, [&](auto* it) { return has_run_in(*decision.race, *it); });
  }

  std::vector<const Candidate*> admitted;
  std::vector<const Candidate*> too_large;

 private:
  bool makes_room_for(const Candidate& entrant) {
    const std::optional<Packing>& packing = CandidateData::of(entrant).config.packing;
    const bool packs = packing && is_constant(*packing, entrant.problem());
    const auto key = std::pair(&entrant.problem(), packs ? packing->key : "");
    const std::size_t held = held_ + alternative_of(entrant).temporary_bytes(true) +
                             (packs && !packings_.contains(key) ? packing->bytes : 0);
    const std::size_t workspace = std::max(workspace_, entrant.workspace_bytes());
    if (held + workspace > limit_) return false;
    held_ = held;
    workspace_ = workspace;
    packings_.insert(key);
    return true;
  }

  std::size_t limit_;
  std::size_t held_;
  std::size_t workspace_ = 0;
  std::set<std::pair<const Problem*, std::string>> packings_;
};

Tuner::Tuner(Archive& archive, const Venue& venue, Effort effort, const Tuning& tuning, int pieces)
    : archive_(archive),
      venue_(venue),
      effort_(effort),
      tuning_(tuning),
      pieces_(pieces),
      end_(now() + tuning.deadline) {}

Decision Tuner::decide(const Problem& problem, int piece,
                       const std::function<std::vector<Candidate>()>& list,
                       const Prepare& prepare) {
  const DeviceFacts& facts = venue_.device.facts();
  const Race key{problem.text(), fmt::format("{} ({})", facts.model, facts.instruction_set),
                 venue_.threads, tuning_.cold_cache};
  const bool may_race = effort_ != Effort::heuristic;
  std::unique_lock track(archive_.track(), std::defer_lock);
  if (may_race) track.lock();
  std::vector<Race> races = may_race ? archive_.known(key) : archive_.stored(key);
  if (races.empty() && (!may_race || is_stopped())) return {};

  const std::vector<Candidate> entrants = list();
  Decision decision = decide_by(races, entrants);
  decision.is_stored = true;
  while (may_race && !is_stopped()) {
    const Field field(*this, problem, entrants, races);
    if (field.is_settled_by(decision)) break;
    races.insert(races.begin(), race(problem, piece, key, field, prepare));
    Decision next = decide_by(races, entrants);
    const bool has_disqualified = next.disqualified.size() > decision.disqualified.size();
    if (is_stopped_ && !has_disqualified && has_checked_winner(decision)) break;
    // A disqualification may make a favourite of a candidate that has not raced yet.
    const bool has_new_favourite = has_disqualified && !next.race;
    decision = std::move(next);
    decision.race = view_of(races.front(), entrants, races);
    decision.best = best_of(decision.race->measurements, key.threads);
    if (!has_new_favourite) break;
  }
  return decision;
}

double Tuner::now() const {
  if (tuning_.clock) return tuning_.clock();
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool Tuner::is_stopped() {
  is_stopped_ = is_stopped_ || now() >= end_;
  return is_stopped_;
}

Race Tuner::race(const Problem& problem, int piece, Race key, const Field& field,
                 const Prepare& prepare) {
  const MayGoOn may_go_on = [&](int round, const std::string& tag) {
    const bool cancels = tuning_.progress && !is_stopped() &&
                         !tuning_.progress({problem, piece, pieces_, round, tag});
    is_stopped_ = is_stopped_ || cancels;
    return !is_stopped();
  };
  Race race = std::move(key);
  race.time = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  const auto skip = [&](const std::vector<const Candidate*>& entrants, const char* reason) {
    for (const Candidate* entrant : entrants) {
      race.measurements.push_back(blank_measurement(*entrant, venue_.threads));
      race.measurements.back().reason = reason;
    }
  };
  try {
    if (!field.admitted.empty()) {
      RaceBuffers buffers(problem, venue_, tuning_.cold_cache);
      race.measurements = run_race(buffers, field.admitted, prepare, may_go_on);
      // One that was cut short must not pass for the answer later on.
      if (!is_stopped_) archive_.remember(race);
    }
  } catch (...) {
    if (caught_error(ErrorCode::device).code() != ErrorCode::out_of_memory) throw;
    skip(field.admitted, "out of memory");
  }
  skip(field.too_large, "over the memory limit");
  for (const Measurement& each : race.measurements) {
    if (each.verdict != Verdict::disqualified || each.threads != race.threads) continue;
    venue_.log.write(LogLevel::warning, [&] {
      return fmt::format("disqualified {} for {}: {}", each.tag, summary_of(problem), each.reason);
    });
  }
  return race;
}

}  // namespace keirin::detail
