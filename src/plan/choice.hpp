// Choosing and building the candidates that do a task.
#pragma once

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

/// For each task: the candidate that an override names, else the first that builds.
class Chooser {
 public:
  Chooser(const Selection& selection, const Log& log, const Overrides& overrides = {})
      : selection_(selection), log_(log), overrides_(overrides) {}

  /// `piece` is how many pieces come before the task. Throws if no engine is left for it.
  Choice choose(const Task& task, int piece);
  /// Appends an account of each step that the task would become.
  void explain(const Task& task, int piece, Explanation& explanation);

 private:
  void start(int piece);

  /// These append to `calls_`, and return false, having appended nothing, if they fail.
  bool take(const Task& task);
  bool take_first(const Task& task, const Filter& filter, std::string_view only = {});
  bool take_winner(const Task& task);
  bool build(const Candidate& candidate, int threads = max_threads);

  bool is_disqualified(const Candidate& candidate) const;
  void take_pinned(const Task& task, const Candidate& pinned);
  void report(const KernelCall& call) const;
  Explanation::Step account_of(const Task& task, const KernelCall* call);
  [[noreturn]] void fail_for(const Task& task);

  Selection selection_;
  const Log& log_;
  Overrides overrides_;
  // For the current task.
  int piece_ = 0;
  std::vector<KernelCall> calls_;             ///< One for each part of the alternative.
  const Alternative* alternative_ = nullptr;  ///< That was built last.
  std::vector<Refusal> failed_builds_;
  Decision decision_;
};

/// "EVENT TAG for PROBLEM: COMMAND", where the command reproduces the problem.
std::string log_line(std::string_view event, const Candidate& candidate, int threads);

}  // namespace keirin::detail
