// Printing a Plan and a Profile.
#include <fmt/format.h>

#include <keirin/plan.hpp>
#include <numeric>
#include <ostream>

#include "src/select/summary.hpp"
#include "src/select/table.hpp"

namespace keirin {
namespace {

using detail::Row;
using detail::step_rows;

Row time_headings() { return {"      time", " share"}; }

Row time_cells(double seconds, double whole) {
  return {fmt::format("{:>10}", detail::seconds_text(seconds)),
          fmt::format("{:5.1f}%", whole > 0 ? 100 * seconds / whole : 0)};
}

/// Puts the cells after the row's first.
Row with_times(Row row, const Row& times) {
  row.insert(row.begin() + 1, times.begin(), times.end());
  return row;
}

struct Total {
  std::string_view kind;
  std::size_t steps = 0;
  double seconds = 0;
};

/// The longest first.
std::vector<Total> totals_by_kind(const Profile& profile) {
  std::vector<Total> totals;
  for (std::size_t index = 0; index < profile.steps.size(); ++index) {
    const PlanStep& step = profile.steps[index];
    const std::string_view kind = step.layout_copy ? "layout copy" : name_of(step.problem.kind());
    auto total = std::ranges::find(totals, kind, &Total::kind);
    if (total == totals.end()) total = totals.insert(total, {kind});
    ++total->steps;
    total->seconds += profile.seconds.at(index);
  }
  std::ranges::sort(totals, std::greater(), &Total::seconds);
  return totals;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Plan& plan) {
  detail::print_table(stream, step_rows(plan.steps()));
  return stream << fmt::format("  steps: {}, layout copies: {}, workspace: {}\n",
                               plan.steps().size(),
                               std::ranges::count_if(plan.steps(), &PlanStep::layout_copy),
                               detail::bytes_text(plan.workspace_bytes()));
}

std::ostream& operator<<(std::ostream& stream, const Profile& profile) {
  const double whole = std::accumulate(profile.seconds.begin(), profile.seconds.end(), 0.0);
  std::vector<Row> rows = step_rows(profile.steps);
  rows.front() = with_times(rows.front(), time_headings());
  for (std::size_t row = 1; row < rows.size(); ++row) {
    rows[row] = with_times(rows[row], time_cells(profile.seconds.at(row - 1), whole));
  }
  detail::print_table(stream, rows);

  std::vector<Total> totals = totals_by_kind(profile);
  totals.push_back({"total", profile.steps.size(), whole});
  rows = {with_times({"operation", "steps"}, time_headings())};
  for (const Total& total : totals) {
    rows.push_back(with_times({std::string(total.kind), fmt::format("{:5}", total.steps)},
                              time_cells(total.seconds, whole)));
  }
  detail::print_table(stream << '\n', rows);
  return stream;
}

}  // namespace keirin
