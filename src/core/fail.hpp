// Throwing errors with formatted messages. Hidden, or a library built by Clang would export these.
#pragma once

#include <fmt/format.h>

#include <keirin/error.hpp>

namespace keirin {

template <class... Values>
[[noreturn, gnu::visibility("hidden")]] void fail(ErrorCode code,
                                                  fmt::format_string<Values...> format,
                                                  Values&&... values) {
  throw Error(code, fmt::format(format, std::forward<Values>(values)...));
}

/// For a mistake of the caller's.
template <class... Values>
[[noreturn, gnu::visibility("hidden")]] void fail(fmt::format_string<Values...> format,
                                                  Values&&... values) {
  fail(ErrorCode::invalid_argument, format, std::forward<Values>(values)...);
}

}  // namespace keirin
