// Turning any exception into the library's one kind.
#pragma once

#include <keirin/error.hpp>
#include <new>

namespace keirin::detail {

/// The exception that is being handled. A foreign one comes from the caller's own code, or from
/// an engine's, and gets `foreign_code`.
inline Error caught_error(ErrorCode foreign_code) noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& exception) {
    return {foreign_code, exception.what()};
  } catch (...) {
    return {foreign_code, "unknown exception"};
  }
} catch (const std::bad_alloc&) {
  // Copying a message can run out too. This one is so short that its string allocates nothing.
  return {ErrorCode::out_of_memory, "out of memory"};
}

/// Why an engine failed. A lack of memory is thrown on: it is no reason to take a slower engine,
/// and a cached plan would outlast it.
inline Error caught_refusal() {
  Error error = caught_error(ErrorCode::unsupported);
  if (error.code() == ErrorCode::out_of_memory) error.raise();
  return error;
}

}  // namespace keirin::detail
