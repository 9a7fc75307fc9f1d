// The name that tells one kind of CPU from another in the store.
#pragma once

#include <iosfwd>
#include <string>

namespace keirin::engines {

/// From the text of /proc/cpuinfo. Stored races are found by it, so a name must not change.
std::string model_name(std::istream&& cpuinfo);

}  // namespace keirin::engines
