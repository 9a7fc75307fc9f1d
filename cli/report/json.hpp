// The file that --json asks for. docs/command-line.md lists its fields.
#pragma once

#include <keirin/runtime.hpp>
#include <nlohmann/json.hpp>

#include "cli/console.hpp"
#include "cli/interruption.hpp"
#include "cli/report/outcome.hpp"

namespace keirin::cli {

/// Sums over the steps that were decided by a race.
struct Gain {
  double heuristic_seconds = 0;
  double tuned_seconds = 0;
};

/// What `explain` or `tune` found for a case.
struct Account {
  Case given;
  std::string status = {};
  std::string detail = {};
  Explanation explanation = {};
  Gain gain = {};  ///< Only `tune` has one.
};

/// Gathers a command's results. If an exception or a signal comes before `finish`, it still saves
/// those that it has. Without --json it does nothing.
class JsonReport {
 public:
  /// Throws if the file cannot be written.
  JsonReport(const Case& settings, Console& console);
  JsonReport(const JsonReport&) = delete;
  JsonReport& operator=(const JsonReport&) = delete;
  ~JsonReport() { abandon(); }

  /// Records the device and the threads that the results are from.
  void describe(const Runtime& runtime);
  void add(const Outcome& outcome);
  void add(const Account& account);
  void finish();

 private:
  void abandon() noexcept;
  void save(const std::string& path, bool is_complete);

  std::string path_;  ///< Empty without --json.
  Console& console_;
  std::mutex mutex_;
  nlohmann::json json_ = {{"version", version()}, {"problems", nlohmann::json::array()}};
  std::vector<Outcome> compared_;  ///< With a peer.
  bool is_saved_ = false;
  std::optional<OnInterruption> on_interruption_;
};

}  // namespace keirin::cli
