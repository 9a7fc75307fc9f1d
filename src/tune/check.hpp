// The check of a would-be winner.
#pragma once

#include "src/tune/rig.hpp"

namespace keirin::detail {

/// Runs it once, and tells what it did wrong, if anything. Its notes bear on the tolerance.
std::optional<std::string> fault_of(Rig& rig, const Runnable& runnable, int threads,
                                    const std::vector<Note>& notes);

}  // namespace keirin::detail
