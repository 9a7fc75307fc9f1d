// How many cores this process may use.
#pragma once

#include <string>

namespace keirin::engines {

/// The fewest that its affinity or any control group above it allows, in either version of that
/// interface. The system's files are read from under `root`.
int usable_cores(const std::string& root = "");

}  // namespace keirin::engines
