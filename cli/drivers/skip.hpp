// The reasons not to run a case.
#pragma once

#include <string>

namespace keirin::cli {

/// Thrown for a case that is not to be run.
struct Skip {
  std::string reason;       ///< One of benchdnn's.
  std::string detail = {};  ///< Shown at -v2.
};

/// Skips the case as invalid unless the condition holds.
void require(bool condition, std::string_view what);
/// Skips a case that needs a feature which the library lacks on purpose.
[[noreturn]] void lack(std::string_view feature);
/// Skips a case that this process has not the memory for.
void require_memory(double bytes);

}  // namespace keirin::cli
