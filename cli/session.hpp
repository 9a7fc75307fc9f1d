// From a case's options to the library's: the runtime, and how to plan.
#pragma once

#include <keirin/runtime.hpp>

#include "cli/batch/case.hpp"
#include "cli/check/setup.hpp"
#include "cli/console.hpp"

namespace keirin::cli {

/// A runtime, set up as a case's global options ask.
class Session {
 public:
  /// What a command does without --effort and --store.
  struct Defaults {
    Effort effort;
    std::string store;
  };

  /// Throws if the device or a plugin is not to be had. A missing peer only gives a warning.
  Session(const Case& settings, Console& console, const Defaults& defaults = {});

  /// Whether these options ask for the same runtime.
  bool serves(const Case& settings) const;
  const Runtime& runtime() const { return runtime_; }
  Effort effort() const { return effort_; }
  /// What --versus names, or nothing if there are no such engines.
  const std::string& peer() const { return peer_; }

  /// For our side, or for the peer's. The hint is left to the caller.
  PlanOptions plan_options(const Case& given, const Setup& setup, bool for_peer = false) const;
  /// The plan of a backward problem's forward one. No filter by name applies to it.
  std::optional<Plan> hint(const Case& given, const Setup& setup) const;
  /// Races too, if the effort asks for that.
  Explanation explain(const Case& given, const Setup& setup) const;
  int run_threads(const Case& given) const;

 private:
  Case settings_;
  Runtime runtime_;
  std::string peer_;
  Effort effort_;
};

/// What --store names, or else `usual`. Empty for none.
std::string store_path(const Case& settings, const std::string& usual);

}  // namespace keirin::cli
