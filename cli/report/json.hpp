// The file that --json asks for. docs/command-line.md lists its fields.
#pragma once

#include <keirin/runtime.hpp>

#include "cli/console.hpp"
#include "cli/report/outcome.hpp"

namespace keirin::cli {

/// What `explain` or `tune` found for a case.
struct Account {
  Case given;
  std::string status = {};
  std::string detail = {};
  Explanation explanation = {};
  double heuristic_seconds = 0;  ///< Of the steps that a race decided, for `tune`.
  double tuned_seconds = 0;
};

/// Gathers a command's results. If an exception or a signal comes before `finish`, it still saves
/// those that it has. Without --json it does nothing.
class JsonReport {
 public:
  /// Throws if the file cannot be written.
  JsonReport(const Case& settings, Console& console);
  JsonReport(const JsonReport&) = delete;
  JsonReport& operator=(const JsonReport&) = delete;
  ~JsonReport();

  /// The one that the results are from.
  void describe(const Runtime& runtime);
  void add(const Outcome& outcome);
  void add(const Account& account);
  void finish();

 private:
  class Results;
  std::unique_ptr<Results> results_;
};

}  // namespace keirin::cli
