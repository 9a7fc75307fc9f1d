// Asserting on the message of an error.
#pragma once

#include <keirin/error.hpp>

namespace keirin::test {

std::string message_thrown_by(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace keirin::test

/// Expects an Error whose message contains `text`. Needs <gmock/gmock.h>.
#define EXPECT_REFUSED(text, ...)                                                       \
  EXPECT_THAT(keirin::test::message_thrown_by([&] { static_cast<void>(__VA_ARGS__); }), \
              testing::HasSubstr(text))
