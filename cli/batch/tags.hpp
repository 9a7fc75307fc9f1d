// Tags: benchdnn's names for layouts, such as `axb`, `nhwc` and `aBcd16b`.
#pragma once

#include "cli/batch/words.hpp"

namespace keirin::cli {

/// Gives the tag back if it is well formed.
std::string read_tag(std::string_view tag);

bool is_blocked(std::string_view tag);

/// The layout that a tag without blocks means at this rank. `any` and `undef` leave it open.
Layout layout_of(std::string_view tag, int rank);

}  // namespace keirin::cli
