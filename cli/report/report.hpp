// benchdnn's result lines and summary.
#pragma once

#include <map>

#include "cli/console.hpp"
#include "cli/report/outcome.hpp"

namespace keirin::cli {

class Report {
 public:
  /// The outcomes of timing modes are always kept, and all others if `keeps_all`.
  Report(Console& console, bool keeps_all) : console_(console), keeps_all_(keeps_all) {}

  void add(const Outcome& outcome);
  /// `settings` are the options as they stood at the end.
  void summarize(const Case& settings, double seconds) const;

  const std::vector<Outcome>& outcomes() const { return outcomes_; }
  int failures() const;

 private:
  int count(std::initializer_list<Status> statuses) const;
  void print_perf(const Outcome& outcome);
  void print_implementations(const Case& settings) const;
  void print_phases(const Case& settings, double seconds) const;

  Console& console_;
  bool keeps_all_;
  std::vector<Outcome> outcomes_;
  std::map<Status, int> counts_;
  std::map<std::string, int> tags_;
  int fallbacks_ = 0;
  Words first_failures_;
  std::string announced_template_;
  Phases phases_;
};

}  // namespace keirin::cli
