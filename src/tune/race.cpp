#include "src/tune/race.hpp"

#include "src/core/caught.hpp"
#include "src/select/candidate.hpp"

namespace keirin::detail {
namespace {

// A candidate's turn in a round is a series of samples, of which the best counts.
/// Makes the timer's own cost negligible.
constexpr double sample_seconds = 100e-6;
/// Brings a candidate's weights back into the cache, and its threads out of their sleep.
constexpr double turn_seconds = 2e-3;
/// A plugin may have threads of its own, which go on spinning for about this long after its turn.
constexpr double turn_seconds_after_plugin = 12e-3;
/// These two only matter when the timer shows no time passing.
constexpr int most_samples = 200;
constexpr int most_repeats = 1024;

constexpr int fewest_rounds = 3;
constexpr int most_rounds = 12;
/// No further round starts once the runs have taken this long, if there have been enough.
constexpr double race_seconds = 0.15;
/// How many times slower than the leader a clear loser is, after one round, two, and so on.
constexpr std::array clear_loss = {5.0, 1.6, 1.4, 1.25, 1.15};

/// A gain below this is noise.
constexpr double sure_gain = 0.03;
/// The price of a smaller workspace.
constexpr double near_tie = 0.02;
/// A moment at which other programs are busy flatters a run on fewer threads.
constexpr double fewer_threads_handicap = 1.1;

bool is_timed(const Measurement& measurement) {
  return measurement.verdict != Verdict::disqualified && measurement.verdict != Verdict::skipped;
}

/// One entrant on one number of threads.
struct Lane {
  const Candidate* entrant;
  Runnable runnable = {};
  int repeats = 1;
  std::vector<double> turns = {};  ///< Ascending.
  bool is_out = false;
};

const std::string& plugin_of(const Lane& lane) {
  return CandidateData::of(*lane.entrant).source->plugin;
}

class Racing {
 public:
  Racing(RaceBuffers& buffers, const Prepare& prepare, const MayGoOn& may_go_on)
      : buffers_(buffers), prepare_(prepare), may_go_on_(may_go_on) {}

  std::vector<Measurement> run(std::span<const Candidate* const> entrants) && {
    for (const Candidate* entrant : entrants) add_lane({entrant}, buffers_.venue().threads);
    for (int lane = 0; lane < lanes(); ++lane) prepare(lane);
    // A fast but wrong leader has made the others drop out, so after it they race again.
    do {
      run_rounds();
    } while (leader() >= 0 && !passes_check(leader()));
    for (int lane = 0; lane < lanes(); ++lane) {
      Measurement& result = results_[lane];
      if (result.verdict == Verdict::lost && is_clear_loser(lane)) {
        result.verdict = Verdict::dropped;
      }
    }
    return std::move(results_);
  }

 private:
  int lanes() const { return static_cast<int>(lanes_.size()); }
  bool is_on_cpu() const { return buffers_.venue().device.facts().kind == "cpu"; }
  int leader() const { return best_of(results_, buffers_.venue().threads); }

  int add_lane(Lane lane, int threads) {
    results_.push_back(blank_measurement(*lane.entrant, threads));
    results_.back().reason = "the race was stopped";
    lanes_.push_back(std::move(lane));
    return lanes() - 1;
  }

  bool may_go_on(int round, int lane) {
    is_stopped_ = is_stopped_ || !may_go_on_(round, results_[lane].tag);
    return !is_stopped_;
  }

  /// Takes the entrant out, on any number of threads.
  void put_out(int culprit, Verdict verdict, const std::string& reason) {
    for (int lane = 0; lane < lanes(); ++lane) {
      if (lanes_[lane].entrant != lanes_[culprit].entrant) continue;
      lanes_[lane].is_out = true;
      results_[lane].verdict = verdict;
      results_[lane].reason = reason;
    }
  }

  /// A lack of memory is not held against the candidate.
  void attempt(int lane, const char* failure, const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      const Error error = caught_error(ErrorCode::device);
      // A GPU that one fault has ruined would disqualify everyone for good, so it ends the race.
      if (!is_on_cpu()) buffers_.venue().device.time([] {});
      put_out(lane,
              error.code() == ErrorCode::out_of_memory ? Verdict::skipped : Verdict::disqualified,
              failure + std::string(error.what()));
    }
  }

  void prepare(int lane) {
    if (!may_go_on(0, lane)) return;
    // Its threads may be spinning when the first turn starts, after packing or an earlier race.
    if (!plugin_of(lanes_[lane]).empty()) last_plugin_ = plugin_of(lanes_[lane]);
    attempt(lane, "failed to build: ", [&] {
      lanes_[lane].runnable = prepare_(*lanes_[lane].entrant, buffers_);
    });
    // A GPU loads a kernel at its first launch, which can outlast a whole turn.
    if (is_on_cpu() || lanes_[lane].is_out) return;
    attempt(lane,
            "threw: ", [&] { buffers_.time(lanes_[lane].runnable, results_[lane].threads, 1); });
  }

  void run_rounds() {
    spent_ = 0;
    for (int round = 1; round <= most_rounds && !is_stopped_; ++round) {
      int running = 0;
      for (int lane = 0; lane < lanes(); ++lane) {
        // One disturbed turn must not cost the heuristic's choice the race.
        const bool stays = (lane == 0 && round <= fewest_rounds) || !is_clear_loser(lane);
        if (!lanes_[lane].is_out && stays) running += take_turn(round, lane);
      }
      if (round == 1) try_fewer_threads();
      if (round >= fewest_rounds && (running <= 1 || spent_ >= race_seconds)) return;
    }
  }

  /// Halves the leader's threads for as long as that leaves it near the front.
  void try_fewer_threads() {
    int lane = leader();
    if (lane < 0 || !is_on_cpu()) return;
    if (std::ranges::count(lanes_, lanes_[lane].entrant, &Lane::entrant) > 1) return;
    const double limit = results_[lane].seconds * clear_loss.back();
    while (results_[lane].threads > 1 && results_[lane].seconds <= limit) {
      lane = add_lane({lanes_[lane].entrant, lanes_[lane].runnable}, results_[lane].threads / 2);
      if (!take_turn(1, lane)) return;
    }
  }

  bool take_turn(int round, int index) {
    if (!may_go_on(round, index)) return false;
    attempt(index, "threw: ", [&] {
      Measurement& result = results_[index];
      std::vector<double>& turns = lanes_[index].turns;
      turns.push_back(best_sample(lanes_[index], result.threads));
      std::ranges::sort(turns);
      result.verdict = Verdict::lost;
      result.reason.clear();
      result.seconds = turns.front();
      result.spread = turns.front() > 0 ? turns[(turns.size() + 2) / 4] / turns.front() - 1 : 0;
    });
    return !lanes_[index].is_out;
  }

  double best_sample(Lane& lane, int threads) {
    const std::string& plugin = plugin_of(lane);
    const bool follows_plugin = !last_plugin_.empty() && last_plugin_ != plugin;
    const double end = spent_ + (follows_plugin ? turn_seconds_after_plugin : turn_seconds);
    last_plugin_ = plugin;
    double best = std::numeric_limits<double>::infinity();
    for (int left = buffers_.is_cold() ? 1 : most_samples; left > 0 && spent_ < end; --left) {
      const double seconds = buffers_.time(lane.runnable, threads, lane.repeats);
      spent_ += seconds;
      best = std::min(best, seconds / lane.repeats);
      if (seconds < sample_seconds && buffers_.can_repeat()) {
        lane.repeats = std::min(2 * lane.repeats, most_repeats);
      }
    }
    return best;
  }

  bool is_clear_loser(int lane) const {
    const std::size_t turns = std::min(lanes_[lane].turns.size(), clear_loss.size());
    return turns > 0 && std::ranges::any_of(results_, [&](const Measurement& other) {
             return is_timed(other) &&
                    other.seconds * clear_loss[turns - 1] < results_[lane].seconds;
           });
  }

  bool passes_check(int lane) {
    attempt(lane, "threw: ", [&] {
      const Findings findings = buffers_.check(lanes_[lane].runnable, results_[lane].threads,
                                               lanes_[lane].entrant->notes());
      if (findings.errors > 0) return put_out(lane, Verdict::disqualified, findings.faults[0]);
      results_[lane].verdict = Verdict::won;
    });
    return !lanes_[lane].is_out;
  }

  RaceBuffers& buffers_;
  const Prepare& prepare_;
  const MayGoOn& may_go_on_;
  std::vector<Lane> lanes_;
  std::vector<Measurement> results_;  ///< One for each lane.
  bool is_stopped_ = false;
  double spent_ = 0;
  std::string last_plugin_;
};

}  // namespace

std::vector<Measurement> run_race(RaceBuffers& buffers, std::span<const Candidate* const> entrants,
                                  const Prepare& prepare, const MayGoOn& may_go_on) {
  return Racing(buffers, prepare, may_go_on).run(entrants);
}

Measurement blank_measurement(const Candidate& candidate, int threads) {
  return {.tag = candidate.tag(),
          .version = candidate.engine().version,
          .threads = threads,
          .workspace_bytes = candidate.workspace_bytes()};
}

int best_of(std::span<const Measurement> measurements, int threads) {
  const auto cautious = [&](const Measurement& each) {
    return each.seconds * (1 + each.spread) * (each.threads < threads ? fewer_threads_handicap : 1);
  };
  const auto first = std::ranges::find_if(measurements, is_timed);
  if (first == measurements.end()) return -1;
  const Measurement* leader = &*first;
  double to_beat = first->seconds * (1 - sure_gain);
  for (const Measurement& each : measurements) {
    if (!is_timed(each) || cautious(each) >= to_beat) continue;
    leader = &each;
    to_beat = cautious(each);
  }
  const auto cost = [&](const Measurement& each) {
    return std::pair(each.workspace_bytes, &each == leader ? 0 : cautious(each));
  };
  const Measurement* best = leader;
  for (const Measurement& each : measurements) {
    const bool ties = is_timed(each) && cautious(each) <= leader->seconds * (1 + near_tie);
    if (ties && cost(each) < cost(*best)) best = &each;
  }
  return static_cast<int>(best - measurements.data());
}

}  // namespace keirin::detail
