// benchdnn's result lines and summary.
#pragma once

#include <map>

#include "cli/console.hpp"
#include "cli/report/outcome.hpp"

namespace keirin::cli {

class Report {
 public:
  explicit Report(Console& console) : console_(console) {}

  void add(const Outcome& outcome);
  /// `settings` are the options as they stood at the end.
  void summarize(const Case& settings, double seconds) const;

  int failures() const;

 private:
  int count(std::initializer_list<Status> statuses) const;
  void print_perf(const Outcome& outcome);
  void print_implementations(const Case& settings) const;
  void print_phases(const Case& settings, double seconds) const;

  Console& console_;
  std::vector<Outcome> outcomes_;  ///< Of timing modes.
  std::map<Status, int> counts_;
  std::map<std::string, int> tags_;
  int fallbacks_ = 0;
  Words first_failures_;
  std::string announced_template_;
  Phases phases_;
};

}  // namespace keirin::cli
