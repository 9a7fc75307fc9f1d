#include "cli/report/versus.hpp"

#include <fmt/format.h>

#include <cmath>

#include "cli/report/table.hpp"

namespace keirin::cli {
namespace {

std::string spell_time(double seconds) {
  return seconds < 1e-5 ? fmt::format("{:.3f}", 1e6 * seconds)
                        : fmt::format("{:.1f}", 1e6 * seconds);
}

std::string spell_ratio(double ratio) { return fmt::format("{:.2f}x", ratio); }

std::string spell_rate(const Outcome& outcome) {
  const bool arithmetic = outcome.operations > 0;
  const double work = arithmetic ? outcome.operations : outcome.input_bytes + outcome.output_bytes;
  return fmt::format("{:.1f} {}", 1e-9 * work / outcome.ours.timing.fastest,
                     arithmetic ? "Gflop/s" : "GB/s");
}

/// The problem's name or descriptor, after those of its options that not all problems have.
std::string label_of(const Outcome& outcome, const Words& common_options) {
  const Case& given = outcome.given;
  Words words =
      split(given.spell(Option::Scope::driver) + given.spell(Option::Scope::attribute), ' ');
  std::erase_if(
      words, [&](const std::string& word) { return std::ranges::count(common_options, word) > 0; });
  const std::string name = given.descriptor().bare_name();
  words.push_back(name.empty() ? given.spell_descriptor() : name);
  return join(words, " ");
}

Words common_options_of(const std::vector<Outcome>& outcomes) {
  Words common = split(outcomes[0].given.spell_problem(), ' ');
  common.back().clear();
  for (const Outcome& outcome : outcomes) {
    const std::string text = outcome.given.spell_problem();
    std::erase_if(common, [&](const std::string& word) {
      return text.find(word + " ") == std::string::npos && !word.empty();
    });
  }
  return common;
}

Words row_of(const Outcome& outcome, const std::string& label) {
  if (outcome.ours.timing.runs == 0) return {label, std::string(name_of(outcome.status))};
  Words row = {label, outcome.ours.tag, spell_time(outcome.ours.timing.fastest),
               spell_rate(outcome)};
  if (const std::optional<double> ratio = outcome.ratio()) {
    row.insert(row.end(),
               {spell_time(outcome.peer->timing.fastest), spell_ratio(*ratio), outcome.peer->tag});
  } else if (outcome.peer) {
    row.emplace_back(outcome.peer->obstacle);
  }
  return row;
}

}  // namespace

VersusTotals versus_totals(const std::vector<Outcome>& outcomes) {
  VersusTotals totals;
  double logarithms = 0;
  for (const Outcome& outcome : outcomes) {
    const std::optional<double> ratio = outcome.ratio();
    if (!ratio) continue;
    const double weight = outcome.given.descriptor().weight();
    totals.our_seconds += weight * outcome.ours.timing.fastest;
    totals.peer_seconds += weight * outcome.peer->timing.fastest;
    logarithms += std::log(*ratio);
    totals.geometric_mean = std::exp(logarithms / ++totals.problems);
    if (!totals.worst || ratio < totals.worst->ratio()) totals.worst = &outcome;
  }
  return totals;
}

std::string versus_table(const std::vector<Outcome>& outcomes) {
  const Words common = common_options_of(outcomes);
  std::vector<Words> rows = {{"problem", "candidate", "time (us)", "rate"}};
  if (std::ranges::any_of(outcomes, [](const Outcome& each) { return each.peer.has_value(); })) {
    rows[0].insert(rows[0].end(),
                   {outcomes.back().given["versus"] + " (us)", "ratio", "its candidate"});
  }
  for (const Outcome& outcome : outcomes) {
    rows.push_back(row_of(outcome, label_of(outcome, common)));
  }
  const VersusTotals totals = versus_totals(outcomes);
  if (totals.worst) {
    rows.push_back({"weighted total",
                    fmt::format("{} of {} problems", totals.problems, outcomes.size()),
                    spell_time(totals.our_seconds), "", spell_time(totals.peer_seconds),
                    spell_ratio(totals.ratio())});
    rows.push_back({"geometric mean", "", "", "", "", spell_ratio(totals.geometric_mean)});
    rows.push_back({"worst", label_of(*totals.worst, common), "", "", "",
                    spell_ratio(totals.worst->ratio().value_or(0))});
  }
  return tabulate(rows, "llrrrrl");
}

}  // namespace keirin::cli
