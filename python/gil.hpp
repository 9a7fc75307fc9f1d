// Calling the library without the GIL, and Python again from inside the library.
//
// The library turns whatever a callback throws into an Error or a refusal. So an exception that
// must reach the caller as it is, such as KeyboardInterrupt, waits here until the library returns.
#pragma once

#include <unistd.h>

#include "python/bindings.hpp"

namespace bindings {

/// An exiting Python ends a daemon thread that asks for the GIL by unwinding it, which C++ frames
/// turn into an abort. The thread sleeps until the process ends instead.
template <class Take>
auto take_gil(const Take& take) noexcept {
  try {
    return take();
  } catch (...) {
    while (true) pause();
  }
}

class ReleasedGil {
 public:
  ~ReleasedGil() {
    take_gil([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class HeldGil {
 public:
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = take_gil(PyGILState_Ensure);
};

/// Releases the GIL for the whole of a method that calls no Python.
using Unlocked = nb::call_guard<ReleasedGil>;

/// Of this thread's current call into the library.
inline thread_local std::exception_ptr interruption;

/// Use it for whatever takes a lock of the library's: its holder may be waiting for the GIL.
template <class Work>
auto without_gil(const Work& work) {
  const auto raise_interruption = [] {
    if (interruption) std::rethrow_exception(std::exchange(interruption, nullptr));
  };
  try {
    const ReleasedGil released;
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      raise_interruption();
    } else {
      auto result = work();
      raise_interruption();
      return result;
    }
  } catch (const std::exception&) {
    raise_interruption();
    throw;
  }
}

/// Calls Python. An exception that is not an error, such as KeyboardInterrupt, is an interruption.
template <class Work>
auto with_gil(const Work& work) {
  const HeldGil held;
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) interruption = std::current_exception();
    throw;
  }
}

}  // namespace bindings
