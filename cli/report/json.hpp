// The file that --json asks for. docs/command-line.md lists its fields.
#pragma once

#include <keirin/runtime.hpp>

#include "cli/report/outcome.hpp"

namespace keirin::cli {

std::string json_report(const std::vector<Outcome>& outcomes, const Runtime& runtime);

}  // namespace keirin::cli
