#pragma once

#include "cli/batch/words.hpp"

namespace keirin::cli {

/// Lines with their columns padded. `right` has an `r` for each column that is aligned right.
std::string tabulate(const std::vector<Words>& rows, std::string_view right = {});

}  // namespace keirin::cli
