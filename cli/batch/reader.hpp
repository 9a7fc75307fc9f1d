// Reads a command's arguments, and the batch files that they name, into cases.
#pragma once

#include "cli/batch/case.hpp"

namespace keirin::cli {

/// The most cases that a run may expand to, before --match and --sample.
inline constexpr std::size_t max_cases = 10'000'000;

struct Batch {
  std::vector<Case> cases;
  /// Without a descriptor: the options as they stand at the end, which govern the summary.
  Case last_settings;
  Words warnings;
};

/// Reads everything before anything runs, so that a mistake costs no time.
Batch read_batch(const Words& arguments, const std::vector<Driver>& drivers);
/// For a command that takes options and no problems. The driver must outlive the result.
Case read_settings(const Words& arguments, const Driver& driver);

}  // namespace keirin::cli
