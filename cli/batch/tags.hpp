// Tags: benchdnn's names for layouts, such as `axb`, `nhwc` and `aBcd16b`.
#pragma once

#include <keirin/functions.hpp>

#include "cli/batch/words.hpp"

namespace keirin::cli {

/// Gives the tag back if it is well formed.
std::string read_tag(std::string_view tag);

/// A layout whose axes may end in blocks. If they do, it is the order of their outer parts.
struct Format : Layout {
  Format(const Layout& plain = row_major) : Layout(plain) {}

  BlockedLayout blocked() const { return {blocks, values}; }

  std::vector<BlockedLayout::Block> blocks;
};

/// What a tag means at this rank. `any` and `undef` leave the layout open.
Format layout_of(std::string_view tag, int rank);

}  // namespace keirin::cli
