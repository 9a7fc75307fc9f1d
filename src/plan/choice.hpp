// Choosing and building the candidates that do a program's steps.
#pragma once

#include <unordered_map>

#include "src/core/log.hpp"
#include "src/plan/call.hpp"
#include "src/plan/queue.hpp"
#include "src/tune/tuner.hpp"

namespace keirin::detail {

/// What goes before the order of the queue, strongest first.
struct Overrides {
  const Candidate* pinned = nullptr;  ///< It must do its piece.
  std::span<const std::string> pinned_tags = {};
  Tuner* tuner = nullptr;
};

/// For each step: the candidate that an override names, else the first that builds.
class Chooser {
 public:
  Chooser(const Selection& selection, Program& program, const Log& log,
          const Overrides& overrides = {})
      : selection_(selection), program_(program), log_(log), overrides_(overrides) {}

  /// For the whole program. Throws if no engine is left for a step.
  std::vector<KernelCall> choose_all();
  Explanation explain_all();

 private:
  /// These append to `calls_`, and return false, having appended nothing, if they fail.
  bool choose(const Step& step);
  bool choose_or_share(const Step& step);
  bool take_first(const Step& step, const Filter& filter, std::string_view only = {});
  bool take_winner(const Step& step);
  bool build(const Candidate& candidate, int threads = max_threads);

  bool is_disqualified(const Candidate& candidate) const;
  void choose_pinned(const Step& step, const Candidate& pinned);
  void report(const KernelCall& call) const;
  Explanation::Step account_of(const Step& step, const KernelCall* call);
  [[noreturn]] void fail_for(const Step& step);

  Selection selection_;
  Program& program_;
  const Log& log_;
  Overrides overrides_;
  int piece_ = 0;
  std::vector<KernelCall> calls_;
  /// By the keys of problems that were taken as they are, their positions in `calls_`.
  std::unordered_map<std::string, std::size_t> first_calls_;
  // For the current step of the program.
  std::vector<Refusal> failed_builds_;
  Decision decision_;
};

/// "EVENT TAG for PROBLEM: COMMAND", where the command reproduces the problem.
std::string log_line(std::string_view event, const Candidate& candidate, int threads);

}  // namespace keirin::detail
