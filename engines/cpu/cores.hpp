// How many cores this process may use.
#pragma once

#include <string>

namespace keirin::engines {

/// The fewest that its affinity or any control group above it allows, in either version of that
/// interface. Hardware threads of one core count once, since one of them can keep the core's
/// multipliers busy, and blocks are sized for all of its L2. The system's files are read from under
/// `root`.
int usable_cores(const std::string& root = "");

/// The same, but with each hardware thread counted.
int usable_processors(const std::string& root = "");

}  // namespace keirin::engines
