// Printing an Explanation.
#include <fmt/ranges.h>

#include <ostream>

#include "src/select/candidate.hpp"
#include "src/select/summary.hpp"

namespace keirin {
namespace {

using Row = std::vector<std::string>;

/// The last cell of a row runs on, and does not widen its column.
void print_table(std::ostream& stream, const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("  {:{}}", row[column], widths[column]);
    }
    stream << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

std::string bytes_text(std::size_t bytes) {
  constexpr std::size_t kibibyte = 1024;
  if (bytes < kibibyte) return fmt::format("{} B", bytes);
  const double kibibytes = static_cast<double>(bytes) / kibibyte;
  return kibibytes < kibibyte ? fmt::format("{:.0f} KiB", kibibytes)
                              : fmt::format("{:.1f} MiB", kibibytes / kibibyte);
}

std::vector<Row> operand_rows(const Problem& problem) {
  std::vector<Row> rows;
  for (const Operand& operand : problem.operands) {
    std::string layout = detail::layout_text(operand.spec);
    if (operand.access == Access::constant) layout += ", constant";
    if (operand.access == Access::overwritten) layout += ", may be overwritten";
    rows.push_back({std::string(name_of(operand.role)), std::string(name_of(operand.spec.type)),
                    to_string(operand.spec.dims), layout});
  }
  return rows;
}

std::string remarks_on(const Explanation::Ranked& ranked) {
  std::vector<std::string_view> remarks;
  if (ranked.rule != PriorityRule{}.when) remarks.push_back(ranked.rule);
  const std::string_view adaptation =
      detail::CandidateData::of(ranked.candidate).question.adaptation;
  if (!adaptation.empty()) remarks.push_back(adaptation);
  for (const Note note : ranked.candidate.notes()) remarks.push_back(name_of(note));
  return fmt::to_string(fmt::join(remarks, "; "));
}

std::vector<Row> candidate_rows(const Explanation::Step& step) {
  std::vector<Row> rows = {{"rank", "candidate", "priority", "workspace", "remarks"}};
  for (const Explanation::Ranked& ranked : step.ranking) {
    const Candidate& candidate = ranked.candidate;
    rows.push_back({fmt::format("{} {:2}", ranked.chosen ? '*' : ' ', rows.size()), candidate.tag(),
                    fmt::format("{:8}", candidate.priority()),
                    fmt::format("{:>9}", bytes_text(candidate.workspace_bytes())),
                    remarks_on(ranked)});
  }
  for (const Refusal& refusal : step.refusals) {
    rows.push_back({"   -", refusal.engine, refusal.reason});
  }
  return rows;
}

std::string seconds_text(double seconds) {
  return seconds < 1e-3 ? fmt::format("{:.2f} us", seconds * 1e6)
                        : fmt::format("{:.3f} ms", seconds * 1e3);
}

std::vector<Row> race_rows(const Explanation::Step& step) {
  const auto chosen = std::ranges::find_if(step.ranking, &Explanation::Ranked::chosen);
  std::vector<Row> rows = {{"    ", step.race_is_stored ? "earlier race" : "race", "threads",
                            "      time", "spread", "workspace", "verdict"}};
  for (const Measurement& each : step.race->measurements) {
    const bool is_chosen = chosen != step.ranking.end() && chosen->candidate.tag() == each.tag &&
                           step.threads == each.threads;
    const bool has_time = each.seconds > 0;
    rows.push_back({is_chosen ? "*" : "", each.tag, fmt::format("{:7}", each.threads),
                    has_time ? fmt::format("{:>10}", seconds_text(each.seconds)) : "",
                    has_time ? fmt::format("{:5.1f}%", 100 * each.spread) : "",
                    fmt::format("{:>9}", bytes_text(each.workspace_bytes)),
                    fmt::format("{}{}{}", name_of(each.verdict), each.reason.empty() ? "" : ": ",
                                each.reason)});
  }
  return rows;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
  int number = 0;
  for (const Explanation::Step& step : explanation.steps) {
    if (++number > 1) stream << '\n';
    stream << fmt::format("step {} of {}: {}\n", number, explanation.steps.size(),
                          step.layout_copy ? "layout copy" : detail::operation_text(step.problem));
    print_table(stream, operand_rows(step.problem));
    stream << '\n';
    print_table(stream, candidate_rows(step));
    if (step.race) print_table(stream << '\n', race_rows(step));
    if (std::ranges::none_of(step.ranking, &Explanation::Ranked::chosen)) {
      stream << "  No engine is left for this step.\n";
    }
  }
  return stream;
}

}  // namespace keirin
