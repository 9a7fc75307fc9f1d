// What the tests' assertions are written with: matchers, special numbers and expected errors.
#pragma once

#include <gmock/gmock.h>

#include <keirin/error.hpp>
#include <limits>

namespace keirin {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::Each;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsNan;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;

namespace test {

using Numbers = std::vector<double>;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// The error that `action` throws.
Error error_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("no error was thrown");
}

std::string message_thrown_by(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace test
}  // namespace keirin

/// Expects an Error whose message contains `text`.
#define EXPECT_REFUSED(text, ...)                                                       \
  EXPECT_THAT(keirin::test::message_thrown_by([&] { static_cast<void>(__VA_ARGS__); }), \
              testing::HasSubstr(text))
