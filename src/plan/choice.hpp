// Choosing and building the candidates that do a program's steps.
#pragma once

#include "src/core/log.hpp"
#include "src/plan/offers.hpp"

namespace keirin::detail {

struct BuiltStep {
  Offer offer;
  Kernel kernel;

  const Step& step() const { return offer.alternative->steps[offer.alternative->anchor]; }
};

class Chooser {
 public:
  /// `pinned`, if any, must do its piece.
  Chooser(const Selection& selection, Program& program, const Log& log,
          const Candidate* pinned = nullptr)
      : selection_(selection), program_(program), log_(log), pinned_(pinned) {}

  /// For the whole program. Throws if no engine is left for a step.
  std::vector<BuiltStep> choose_all();
  Explanation explain_all();

 private:
  /// These three append to `built_`, and return false, having appended nothing, if they fail.
  bool choose(const Step& step);
  bool take_first(const Step& step, const Filter& filter, const Candidate* only = nullptr);
  bool build(const Offer& offer);

  void choose_pinned(const Step& step);
  void report(const BuiltStep& built) const;
  Explanation::Step account_of(const Step& step, const Candidate* chosen);
  [[noreturn]] void fail_for(const Step& step);

  Selection selection_;
  Program& program_;
  const Log& log_;
  const Candidate* pinned_;
  int piece_ = 0;
  std::vector<BuiltStep> built_;
  std::vector<Refusal> failed_builds_;  ///< For the current step of the program.
};

/// "EVENT TAG for PROBLEM: COMMAND", where the command reproduces the problem.
std::string log_line(std::string_view event, const Candidate& candidate, int threads);

}  // namespace keirin::detail
