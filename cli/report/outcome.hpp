// An Outcome: all that there is to say about one run of a case.
#pragma once

#include <keirin/check.hpp>

#include "cli/batch/case.hpp"
#include "cli/time/measure.hpp"
#include "cli/time/stopwatch.hpp"

namespace keirin::cli {

enum class Status : std::uint8_t {
  passed,
  executed,
  initialized,
  listed,
  skipped,
  mistrusted,
  // The rest are failures.
  failed,
  unimplemented,
  invalid_arguments,
};

inline std::string_view name_of(Status status) {
  constexpr std::array names = {"PASSED", "EXECUTED",      "INITIALIZED",
                                "LISTED", "SKIPPED",       "MISTRUSTED",
                                "FAILED", "UNIMPLEMENTED", "INVALID_ARGUMENTS"};
  return names[static_cast<int>(status)];
}

/// Our plan, or the peer's.
struct Side {
  std::string tag = {};  ///< Of the principal step. Empty if there is no plan.
  Words steps = {};      ///< The tags of all steps.
  double plan_seconds = 0;
  double cached_plan_seconds = 0;
  std::size_t workspace_bytes = 0;
  Timing timing = {};
  std::string_view obstacle = {};  ///< Why the peer is not timed, if it is not.
};

struct Outcome {
  Case given;
  Status status = Status::listed;
  std::string reason = {};  ///< For the result line.
  std::string detail = {};  ///< Why it was skipped, or the error that ended it.
  Findings findings = {};
  bool fell_back = false;  ///< To the reference engine, for types that others ought to take.
  Side ours = {};
  std::optional<Side> peer = {};  ///< Under --versus.
  double operations = 0;
  double input_bytes = 0;
  double weight_bytes = 0;  ///< A part of the inputs'.
  double output_bytes = 0;
  Phases phases = {};
  double seconds = 0;

  bool is_failure() const { return status >= Status::failed; }
  /// The peer's fastest time over ours, if both were timed.
  std::optional<double> ratio() const {
    if (!peer || peer->timing.runs == 0 || ours.timing.runs == 0) return std::nullopt;
    return peer->timing.fastest / ours.timing.fastest;
  }
};

}  // namespace keirin::cli
