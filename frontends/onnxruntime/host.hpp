// Calling ONNX Runtime, the host. Nothing is linked to it: it hands over a table of its functions
// when it loads the library.
#pragma once

#include <onnxruntime_c_api.h>

#include <keirin/stage.hpp>

namespace keirin::detail::onnxruntime {

/// That of release 1.23, the first in which a plugin can compile a graph. A host refuses a plugin
/// that asks for a newer one than its own, so use no function that came later.
inline constexpr std::uint32_t interface_version = 23;

/// Takes the host's functions for as long as the result is held. It is null if another copy of ONNX
/// Runtime in the process is the host already.
std::shared_ptr<void> adopt(const OrtApi& functions);
const OrtApi& api();

/// Throws unless the status is success, and frees it.
void check(OrtStatus* status);

/// The status for the exception that is being handled.
OrtStatus* status_of_exception() noexcept;

/// Runs the body of a function that the host calls, which must not throw.
OrtStatus* as_status(const auto& body) noexcept try {
  body();
  return nullptr;
} catch (...) {
  return status_of_exception();
}

/// Calls one of the host's functions that take an object and give one value.
template <class Object, class Value>
Value ask(OrtStatus* (*function)(const Object*, Value*) noexcept, const Object* object) {
  Value value{};
  check(function(object, &value));
  return value;
}

/// The same for a pair of functions that count an object's parts and list them.
template <class Object, class Part>
std::vector<Part> list(OrtStatus* (*count)(const Object*, std::size_t*) noexcept,
                       OrtStatus* (*fill)(const Object*, Part*, std::size_t) noexcept,
                       const Object* object) {
  std::vector<Part> parts(ask(count, object));
  if (!parts.empty()) check(fill(object, parts.data(), parts.size()));
  return parts;
}

/// A view of a tensor's elements. It throws if Keirin lacks the type or the rank.
Array array_in(const OrtValue* tensor);

void log(const OrtLogger* logger, OrtLoggingLevel level, std::string_view line);

}  // namespace keirin::detail::onnxruntime
