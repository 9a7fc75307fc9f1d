#include "cli/report/perf.hpp"

#include <fmt/format.h>

#include <map>

#include "cli/batch/perf_template.hpp"

namespace keirin::cli {
namespace {

/// The clock that times runs counts nanoseconds.
constexpr double ticks_per_second = 1e9;

std::optional<double> number_for(const Placeholder& placeholder, const Outcome& outcome) {
  const Timing& timing = outcome.ours.timing;
  double seconds = placeholder.statistic == '+' ? timing.slowest : timing.fastest;
  if (placeholder.statistic == '0') seconds = timing.mean();
  const double rate = seconds > 0 ? 1 / seconds : 0;
  const double bytes = outcome.input_bytes + outcome.output_bytes;
  const std::map<std::string_view, double> numbers = {
      {"time", 1e3 * seconds},
      {"clocks", ticks_per_second * seconds},
      {"freq", ticks_per_second},
      {"ops", outcome.operations},
      {"flops", outcome.operations * rate},
      {"ibytes", outcome.input_bytes},
      {"obytes", outcome.output_bytes},
      {"iobytes", bytes},
      {"bw", bytes * rate},
      {"cpdtime", 1e3 * outcome.phases.graph},
      {"cptime", 1e3 * outcome.ours.plan_seconds},
      {"ctime", 1e3 * (outcome.phases.graph + outcome.ours.plan_seconds)}};
  if (!numbers.contains(placeholder.name)) return std::nullopt;
  const std::map<char, double> units = {{0, 1}, {'K', 1e3}, {'M', 1e6}, {'G', 1e9}};
  return numbers.at(placeholder.name) / units.at(placeholder.unit);
}

/// An apostrophe keeps a spreadsheet from taking a user's name for a formula.
std::string as_text(std::string name) {
  const std::size_t first = name.find_first_not_of('"');
  if (first != std::string::npos && name.find_first_of("=+-@") == first) name.insert(first, "'");
  return name;
}

std::string text_for(const std::string& name, const Outcome& outcome) {
  const Case& given = outcome.given;
  if (name == "prb") return given.reproducer();
  if (name == "desc") return given.spell_descriptor();
  if (name == "name") return as_text(given.descriptor().name);
  if (name == "impl") return outcome.ours.tag;
  if (name == "driver") return given.driver().name;
  if (name == "engine") return given.field("engine", 0);
  if (name == "idx") return std::to_string(given.number() + 1);
  if (name == "prop") return given["dir"];
  if (name == "bia_dt") return given["bia-dt"];
  if (name == "sdt" && given["dt"].find(':') != std::string::npos) return given["dt"];
  if (name != "attr") return given[name];
  const std::string attributes = given.spell(Option::Scope::attribute);
  return attributes.substr(0, attributes.size() - 1);
}

}  // namespace

std::string perf_template_of(const Case& given) {
  const std::string& chosen = given["perf-template"];
  if (chosen != "def" && chosen != "csv") return chosen;
  const std::string columns = join(split(given.driver().csv_columns, ' '), "%,%");
  return fmt::format(
      "perf,%engine%,%impl%,%name%,%{}%,%Gops%,%+ctime%,%-time%,%-Gflops%,%0time%,%0Gflops%",
      chosen == "def" ? "prb" : columns + "%,%attr%,%desc");
}

std::string perf_header(const std::string& perf_template) {
  const std::map<char, std::string> statistics = {
      {0, ""}, {'-', "min_"}, {'0', "avg_"}, {'+', "max_"}};
  std::string header = "Template entries: " + perf_template + "\n";
  for (const Placeholder& placeholder : read_perf_template(perf_template)) {
    header += placeholder.before + statistics.at(placeholder.statistic);
    if (placeholder.unit != 0) header += placeholder.unit;
    header += placeholder.name;
  }
  return header;
}

std::string perf_line(const std::string& perf_template, const Outcome& outcome) {
  const bool comma_separated = perf_template.find(',') != std::string::npos;
  std::string line;
  for (const Placeholder& placeholder : read_perf_template(perf_template)) {
    line += placeholder.before;
    if (const std::optional<double> number = number_for(placeholder, outcome)) {
      line += fmt::format("{:g}", *number);
    } else {
      const std::string text = text_for(placeholder.name, outcome);
      line += comma_separated ? csv_field(text) : text;
    }
  }
  return line;
}

std::string csv_field(std::string_view text) {
  // benchdnn's names bring their own quotes.
  const bool quoted = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  std::string field(quoted ? text.substr(1, text.size() - 2) : text);
  if (!quoted && !field.starts_with('"') && field.find_first_of(",\r\n") == std::string::npos)
    return field;
  return '"' + join(split(field, '"'), "\"\"") + '"';
}

}  // namespace keirin::cli
