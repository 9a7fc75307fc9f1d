// The lines of --perf-template.
#pragma once

#include "cli/report/outcome.hpp"

namespace keirin::cli {

/// The case's template, with `def` and `csv` spelt out.
std::string perf_template_of(const Case& given);
/// The two lines that go before the first problem's.
std::string perf_header(const std::string& perf_template);
std::string perf_line(const std::string& perf_template, const Outcome& outcome);

/// Quoted if it would break a row.
std::string csv_field(std::string_view text);

}  // namespace keirin::cli
