// Opening a plugin, whether it brings engines or a device.
#pragma once

#include <string>

namespace keirin::detail {

/// A function of a plugin that has passed the version check. `name` is a path, or the name of one
/// that came with the library. It is never closed, since its kernels may outlive any runtime.
void* entry_point_of(const std::string& name, const char* symbol);

}  // namespace keirin::detail
