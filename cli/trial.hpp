// A Trial: one case on its way from text to outcome.
#pragma once

#include "cli/check/checks.hpp"
#include "cli/report/outcome.hpp"
#include "cli/session.hpp"

namespace keirin::cli {

class Trial {
 public:
  /// Translates the case and plans it. Several threads may do this at once.
  Trial(const Session& session, const Case& given);

  /// Does what the mode asks, and gives one outcome, or one for each candidate.
  void run(const std::function<void(const Outcome&)>& report);

 private:
  void prepare();
  bool refill_for(const Plan& plan);
  void run_candidate(const Candidate& candidate, Outcome& outcome);
  void execute(const Plan& plan, Outcome& outcome);
  Rig make_rig(const Plan& plan) const;
  std::vector<Plan> contestants(const Plan& ours, Outcome& outcome) const;
  void add_cold_copy(std::vector<std::vector<Rig>>& rigs) const;
  void time(const Rig& rig, Outcome& outcome) const;

  const Session& session_;
  Outcome outcome_;
  Setup setup_;
  PlanOptions options_;
  std::optional<Plan> plan_;  ///< Absent if the outcome is already known.
  std::map<Uid, Fill> fills_;
};

}  // namespace keirin::cli
