// The one exception type, and the same error as a value.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <utility>
#include <variant>
#include <vector>

/// Marks what the shared library exports: whatever the public headers declare, and nothing else.
#define KEIRIN_API [[gnu::visibility("default")]]

namespace KEIRIN_API keirin {

enum class ErrorCode : std::uint8_t {
  invalid_argument,  ///< The caller's graph, options or buffers are wrong.
  unsupported,       ///< No engine is left for a problem; `Error::refusals` says why.
  out_of_memory,
  device,  ///< A device or a vendor's library failed, or is missing.
  plugin,  ///< A plugin could not be loaded.
  store,   ///< An explicit operation on a store failed. Planning never gives this.
};

/// Why an engine or a candidate was not used.
struct Refusal {
  std::string engine;  ///< The engine's name, or the candidate's tag.
  std::string reason;  ///< For example "needs stride 1, got 2x2".
};

class Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message, std::vector<Refusal> refusals = {});

  const char* what() const noexcept override;
  ErrorCode code() const noexcept { return code_; }
  const std::vector<Refusal>& refusals() const noexcept { return refusals_; }

  /// Throws this error. Out of line, so that the headers compile with `-fno-exceptions`.
  [[noreturn]] void raise() const;

 private:
  ErrorCode code_;
  std::string message_;
  std::vector<Refusal> refusals_;
};

/// A value, or the error that took its place. Reading a value that is not there throws the error.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : content_(std::move(value)) {}
  Result(Error error) : content_(std::move(error)) {}

  explicit operator bool() const noexcept { return content_.index() == 0; }
  const Error& error() const { return std::get<Error>(content_); }
  T& operator*() { return value_of(*this); }
  const T& operator*() const { return value_of(*this); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

 private:
  static auto& value_of(auto& self) {
    if (!self) self.error().raise();
    return std::get<T>(self.content_);
  }

  std::variant<T, Error> content_;
};

}  // namespace keirin
