// Calling the library without the GIL, and Python again from inside the library.
//
// The library turns whatever a callback throws into an Error or a refusal. So an exception that
// must reach the caller as it is, such as KeyboardInterrupt, waits here until the library returns.
#pragma once

#include "python/bindings.hpp"

namespace bindings {

/// Of this thread's current call into the library.
inline thread_local std::exception_ptr interruption;

/// Use it for whatever takes a lock of the library's: its holder may be waiting for the GIL.
template <class Work>
auto without_gil(const Work& work) {
  const auto raise_interruption = [] {
    if (interruption) std::rethrow_exception(std::exchange(interruption, nullptr));
  };
  try {
    const nb::gil_scoped_release released;
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      raise_interruption();
    } else {
      auto result = work();
      raise_interruption();
      return result;
    }
  } catch (const Error&) {
    raise_interruption();
    throw;
  }
}

/// Calls Python. An exception that is not an error, such as KeyboardInterrupt, is an interruption.
template <class Work>
auto with_gil(const Work& work) {
  const nb::gil_scoped_acquire acquired;
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) interruption = std::current_exception();
    throw;
  }
}

/// A Python callable, made fit for the library to call.
template <class Result, class... Arguments>
std::function<Result(Arguments...)> callback(
    const std::optional<std::function<Result(Arguments...)>>& callable) {
  if (!callable) return nullptr;
  return [call = *callable](Arguments... arguments) {
    return with_gil([&] { return call(arguments...); });
  };
}

}  // namespace bindings
