// A need that bounds one of a problem's sizes.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::engines {

/// Reads "at most LIMIT WHAT".
inline Need at_most(std::int64_t limit, const std::string& what,
                    std::int64_t (*count)(const Problem&)) {
  return {"at most " + std::to_string(limit) + " " + what,
          [=](const Request& request) { return count(request.problem) <= limit; },
          [=](const Request& request) { return std::to_string(count(request.problem)); }};
}

}  // namespace keirin::engines
