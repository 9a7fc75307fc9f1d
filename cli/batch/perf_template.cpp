#include "cli/batch/perf_template.hpp"

namespace keirin::cli {
namespace {

/// Takes the first letter off `text` if it is one of `letters`.
char take_one_of(std::string_view& text, std::string_view letters) {
  if (text.find_first_of(letters) != 0) return 0;
  const char letter = text[0];
  text.remove_prefix(1);
  return letter;
}

Placeholder read_placeholder(const std::string& before, std::string_view text) {
  static const Words names = split(
      "time clocks freq ops flops ibytes obytes iobytes bw cpdtime cptime ctime prb desc name impl "
      "driver engine idx dir prop alg dt sdt ddt bia_dt tag stag wtag dtag stat_tag axis flags mb "
      "attr ctx-init ctx-exe cfg group activation direction",
      ' ');
  const char statistic = take_one_of(text, "-0+");
  const char unit = take_one_of(text, "KMG");
  if (std::ranges::count(names, text) == 0) reject_name("placeholder", text, names);
  return {before, statistic, unit, std::string(text)};
}

}  // namespace

std::vector<Placeholder> read_perf_template(std::string_view text) {
  const Words parts = split(text, '%');
  if (parts.size() % 2 == 0) fail("a placeholder lacks its closing %");
  std::vector<Placeholder> placeholders;
  for (std::size_t i = 1; i < parts.size(); i += 2) {
    placeholders.push_back(read_placeholder(parts[i - 1], parts[i]));
  }
  placeholders.push_back({parts.back()});
  return placeholders;
}

std::string spell_perf_template(std::string_view text) {
  if (text.starts_with("def") || text.starts_with("csv")) return std::string(text.substr(0, 3));
  read_perf_template(text);
  return std::string(text);
}

}  // namespace keirin::cli
