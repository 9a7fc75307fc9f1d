// Choosing and building the candidates that do a program's steps.
#pragma once

#include <unordered_map>

#include "src/core/log.hpp"
#include "src/core/threads.hpp"
#include "src/plan/offers.hpp"
#include "src/tune/tuner.hpp"

namespace keirin::detail {

struct BuiltStep {
  Offer offer;
  Kernel kernel;
  int threads = max_threads;  ///< The most that it runs on.

  const Step& step() const { return offer.alternative->anchor_step(); }
};

/// What goes before the order of the offers, strongest first.
struct Overrides {
  const Candidate* pinned = nullptr;  ///< It must do its piece.
  std::span<const std::string> pinned_tags = {};
  Tuner* tuner = nullptr;
};

/// For each step: the candidate that an override names, else the first offer that builds.
class Chooser {
 public:
  Chooser(const Selection& selection, Program& program, const Log& log,
          const Overrides& overrides = {})
      : selection_(selection),
        program_(program),
        log_(log),
        pinned_(overrides.pinned),
        pinned_tags_(overrides.pinned_tags),
        tuner_(overrides.tuner) {}

  /// For the whole program. Throws if no engine is left for a step.
  std::vector<BuiltStep> choose_all();
  Explanation explain_all();

 private:
  /// These append to `built_`, and return false, having appended nothing, if they fail.
  bool choose(const Step& step);
  bool choose_or_share(const Step& step);
  bool take_first(const Step& step, const Filter& filter, std::string_view only = {});
  bool take_winner(const Step& step);
  bool build(const Offer& offer, int threads = max_threads);

  bool is_disqualified(const Candidate& candidate) const;
  void choose_pinned(const Step& step);
  void report(const BuiltStep& built) const;
  Explanation::Step account_of(const Step& step, const BuiltStep* built);
  [[noreturn]] void fail_for(const Step& step);

  Selection selection_;
  Program& program_;
  const Log& log_;
  const Candidate* pinned_;
  std::span<const std::string> pinned_tags_;
  Tuner* tuner_;
  int piece_ = 0;
  std::vector<BuiltStep> built_;
  /// By the keys of problems that were taken as they are, their positions in `built_`.
  std::unordered_map<std::string, std::size_t> first_built_;
  // For the current step of the program.
  std::vector<Refusal> failed_builds_;
  Decision decision_;
};

/// "EVENT TAG for PROBLEM: COMMAND", where the command reproduces the problem.
std::string log_line(std::string_view event, const Candidate& candidate, int threads);

}  // namespace keirin::detail
