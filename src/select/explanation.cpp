// Printing an Explanation.
#include <fmt/ranges.h>

#include <ostream>
#include <unordered_map>

#include "src/select/candidate.hpp"
#include "src/select/summary.hpp"
#include "src/select/table.hpp"

namespace keirin {
namespace {

using detail::bytes_text;
using detail::print_table;
using detail::Row;

/// One layer with its layout copies has no more steps than this, and reads well as it is.
constexpr std::size_t most_steps_without_overview = 4;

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
      detail::changes_text(detail::alternative_of(ranked.candidate).changes);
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

/// Empty if no engine is left.
std::string chosen_tag(const Explanation::Step& step) {
  const auto chosen = std::ranges::find_if(step.ranking, &Explanation::Ranked::chosen);
  return chosen == step.ranking.end() ? "" : chosen->candidate.tag();
}

std::vector<Row> race_rows(const Explanation::Step& step) {
  std::vector<Row> rows = {{"    ", step.race_is_stored ? "earlier race" : "race", "threads",
                            "      time", "spread", "workspace", "verdict"}};
  for (const Measurement& each : step.race->measurements) {
    const bool is_chosen = chosen_tag(step) == each.tag && step.threads == each.threads;
    const bool has_time = each.seconds > 0;
    rows.push_back({is_chosen ? "*" : "", each.tag, fmt::format("{:7}", each.threads),
                    has_time ? fmt::format("{:>10}", detail::seconds_text(each.seconds)) : "",
                    has_time ? fmt::format("{:5.1f}%", 100 * each.spread) : "",
                    fmt::format("{:>9}", bytes_text(each.workspace_bytes)),
                    fmt::format("{}{}{}", name_of(each.verdict), each.reason.empty() ? "" : ": ",
                                each.reason)});
  }
  return rows;
}

std::vector<Row> overview_rows(const Explanation& explanation) {
  std::vector<PlanStep> steps;
  for (const Explanation::Step& step : explanation.steps) {
    const std::string tag = chosen_tag(step);
    steps.push_back({step.problem, tag.empty() ? "no engine is left" : tag, {}, step.layout_copy});
  }
  return detail::step_rows(steps);
}

/// The numbers of the steps, from 1, with those together that do one problem in one way.
std::vector<std::vector<std::size_t>> numbers_of_equal_steps(const Explanation& explanation) {
  std::vector<std::vector<std::size_t>> groups;
  std::unordered_map<std::string, std::size_t> group_of;
  std::size_t number = 0;
  for (const Explanation::Step& step : explanation.steps) {
    const std::string key =
        fmt::format("{} {} {}", step.problem.text(), step.layout_copy, chosen_tag(step));
    const auto [entry, is_new] = group_of.emplace(key, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(++number);
  }
  return groups;
}

void print_details(std::ostream& stream, const Explanation::Step& step) {
  print_table(stream, operand_rows(step.problem));
  print_table(stream << '\n', candidate_rows(step));
  if (step.race) print_table(stream << '\n', race_rows(step));
  if (chosen_tag(step).empty()) stream << "  No engine is left for this step.\n";
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
  const bool has_overview = explanation.steps.size() > most_steps_without_overview;
  if (has_overview) print_table(stream, overview_rows(explanation));
  for (const std::vector<std::size_t>& numbers : numbers_of_equal_steps(explanation)) {
    const Explanation::Step& step = explanation.steps[numbers.front() - 1];
    if (has_overview || numbers.front() > 1) stream << '\n';
    stream << fmt::format("{} {} of {}: {}\n", numbers.size() == 1 ? "step" : "steps",
                          fmt::join(numbers, ", "), explanation.steps.size(),
                          detail::step_text(step.problem, step.layout_copy));
    print_details(stream, step);
  }
  return stream;
}

}  // namespace keirin
