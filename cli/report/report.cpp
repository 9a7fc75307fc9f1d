#include "cli/report/report.hpp"

#include <fmt/format.h>

#include "cli/report/perf.hpp"
#include "cli/report/table.hpp"
#include "cli/report/versus.hpp"

namespace keirin::cli {
namespace {

constexpr std::size_t most_repeated_failures = 10;

struct PhaseName {
  std::string_view name;
  double Phases::* seconds;
  std::string_view modes;  ///< That have this phase.
};

constexpr std::array<PhaseName, 6> phase_names = {{{"create_pd", &Phases::graph, "ICRBPFS"},
                                                   {"create_prim", &Phases::plan, "ICRBPFS"},
                                                   {"fill", &Phases::fill, "CRBPFS"},
                                                   {"execute", &Phases::execute, "CRBPFS"},
                                                   {"compute_ref", &Phases::reference, "C"},
                                                   {"compare", &Phases::compare, "C"}}};

std::string result_line(const Outcome& outcome) {
  std::string line = fmt::format("{}:{}", outcome.given.number(), name_of(outcome.status));
  if (!outcome.reason.empty()) line += fmt::format(" ({})", outcome.reason);
  if (outcome.findings.errors > 0) {
    line +=
        fmt::format(" (errors:{} total:{})", outcome.findings.errors, outcome.findings.compared);
  }
  return fmt::format("{} ({:.0f} ms) __REPRO: {}", line, 1e3 * outcome.seconds,
                     outcome.given.reproducer(outcome.ours.tag));
}

std::string banner(std::string_view title) {
  const std::string rule(title.size() + 4, '=');
  return fmt::format("{0}\n= {1} =\n{0}", rule, title);
}

/// Whether --summary asks for this part. A later entry overrides an earlier one.
bool wants(const Case& settings, std::string_view part) {
  bool wanted = part == "failures";
  for (const std::string& entry : split(settings["summary"], '+')) {
    if (without_prefix(entry, "no-") == part) wanted = entry == part;
  }
  return wanted;
}

}  // namespace

int Report::count(std::initializer_list<Status> statuses) const {
  int total = 0;
  for (const auto& [status, number] : counts_) {
    total += std::ranges::count(statuses, status) * number;
  }
  return total;
}

int Report::failures() const {
  return count({Status::failed, Status::unimplemented, Status::invalid_arguments});
}

void Report::add(const Outcome& outcome) {
  const Case& given = outcome.given;
  const bool timing = given.mode_is("PFS");
  const int verbosity = given.integer("verbose");
  if (!outcome.detail.empty() && (outcome.is_failure() || verbosity >= 2)) {
    console_.print(outcome.detail);
  }
  if (verbosity >= 5 && !outcome.ours.steps.empty()) {
    console_.print("steps: " + join(outcome.ours.steps, " "));
  }
  for (const std::string& fault : outcome.findings.faults) console_.print(fault);
  if (!timing || outcome.status != Status::executed) console_.print(result_line(outcome));
  if (timing) print_perf(outcome);

  ++counts_[outcome.status];
  if (!outcome.ours.tag.empty()) ++tags_[outcome.ours.tag];
  fallbacks_ += outcome.fell_back;
  if (outcome.is_failure() && first_failures_.size() < most_repeated_failures) {
    first_failures_.push_back(result_line(outcome));
  }
  for (const PhaseName& phase : phase_names) {
    phases_.*phase.seconds += outcome.phases.*phase.seconds;
  }
  if (timing) outcomes_.push_back(outcome);
}

void Report::print_perf(const Outcome& outcome) {
  const std::string perf_template = perf_template_of(outcome.given);
  if (perf_template == "none") return;
  if (perf_template != announced_template_) console_.print(perf_header(perf_template));
  announced_template_ = perf_template;
  console_.print(perf_line(perf_template, outcome));
}

void Report::print_implementations(const Case& settings) const {
  std::vector<Words> rows;
  Words fields;
  for (const auto& [tag, number] : tags_) {
    rows.push_back({tag, std::to_string(number)});
    fields.push_back(csv_field(fmt::format("{}:{}", tag, number)));
  }
  if (wants(settings, "impl")) {
    console_.print(banner("Implementation statistics (--summary=no-impl to disable)"));
    console_.print(tabulate(rows, "lr"));
  }
  if (wants(settings, "impl-csv")) {
    console_.print(fmt::format("benchdnn_summary,{},impl_names,{}", settings.driver().name,
                               join(fields, ",")));
  }
}

void Report::print_phases(const Case& settings, double seconds) const {
  std::string line = fmt::format("total: {:.2f}s;", seconds);
  for (const PhaseName& phase : phase_names) {
    if (!settings.mode_is(phase.modes)) continue;
    const double spent = phases_.*phase.seconds;
    line += fmt::format(" {}: {:.2f}s ({:.0f}%);", phase.name, spent, 100 * spent / seconds);
  }
  console_.print(line);
}

void Report::summarize(const Case& settings, double seconds) const {
  using enum Status;
  const bool timing = settings.mode_is("PFS");
  if (timing && settings.changed("versus") && !outcomes_.empty()) {
    console_.print(versus_table(outcomes_));
  }
  print_implementations(settings);
  if (!timing && failures() > 0 && wants(settings, "failures")) {
    console_.print(banner("Failed cases summary (--summary=no-failures to disable)"));
    console_.print(join(first_failures_, "\n") + "\n============================");
  }
  if (fallbacks_ > 0) {
    console_.print(fmt::format("fell back to the reference engine: {}", fallbacks_));
  }
  const int successes = count({passed, executed, initialized});
  console_.print(
      fmt::format("tests:{} passed:{} skipped:{} mistrusted:{} unimplemented:{} "
                  "invalid_arguments:{} failed:{} listed:{}",
                  successes + count({skipped, mistrusted, listed}) + failures(), successes,
                  count({skipped}), count({mistrusted}), count({unimplemented}),
                  count({invalid_arguments}), failures(), count({listed})));
  if (timing) {
    double fastest = 0;
    double mean = 0;
    for (const Outcome& outcome : outcomes_) {
      fastest += outcome.ours.timing.fastest;
      mean += outcome.ours.timing.mean();
    }
    console_.print(fmt::format("total perf: min(ms):{:g} avg(ms):{:g}", 1e3 * fastest, 1e3 * mean));
  }
  print_phases(settings, seconds);
}

}  // namespace keirin::cli
