// What --versus adds to the report: a ratio for each problem, and their totals.
#pragma once

#include "cli/report/outcome.hpp"

namespace keirin::cli {

/// Over the problems that both sides ran.
struct VersusTotals {
  int problems = 0;
  double our_seconds = 0;  ///< Each problem counts as often as the `*N` in its name says.
  double peer_seconds = 0;
  double geometric_mean = 0;
  const Outcome* worst = nullptr;

  double ratio() const { return peer_seconds / our_seconds; }
};

VersusTotals versus_totals(const std::vector<Outcome>& outcomes);
std::string versus_table(const std::vector<Outcome>& outcomes);

}  // namespace keirin::cli
