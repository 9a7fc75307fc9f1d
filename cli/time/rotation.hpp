// --cold-cache: runs take turns on so many copies of a problem that each finds its own cold.
#pragma once

#include <keirin/check.hpp>

#include "cli/batch/words.hpp"

namespace keirin::cli {

/// The bytes that all copies should have together under this value of --cold-cache.
double rotation_bytes(std::string_view cold_cache, const DeviceFacts& device);
/// At least one.
int copies_for(double rotation_bytes, double bytes_of_one);

/// Each call runs the next rig. The rigs must outlive the result.
std::function<void()> in_rotation(const std::vector<Rig>& rigs);

}  // namespace keirin::cli
