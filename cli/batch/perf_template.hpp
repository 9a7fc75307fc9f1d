// The value of --perf-template: text with placeholders of the form %[STATISTIC][UNIT]name%.
#pragma once

#include "cli/batch/words.hpp"

namespace keirin::cli {

struct Placeholder {
  std::string before = {};  ///< The literal text since the last placeholder.
  char statistic = 0;       ///< '-' for the fastest run, '0' for the mean, '+' for the slowest.
  char unit = 0;            ///< 'K', 'M' or 'G'.
  std::string name = {};    ///< Empty in the last one, which only carries the text at the end.
};

std::vector<Placeholder> read_perf_template(std::string_view text);
/// Leaves `def`, `csv` and `none` as names.
std::string spell_perf_template(std::string_view text);

}  // namespace keirin::cli
