// Turning any exception into the library's one kind.
#pragma once

#include <keirin/error.hpp>
#include <new>

namespace keirin::detail {

/// The exception that is being handled. A foreign one comes from the caller's own code, or from
/// an engine's, and gets `foreign_code`.
inline Error caught_error(ErrorCode foreign_code) {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorCode::out_of_memory, "out of memory"};
  } catch (const std::exception& exception) {
    return {foreign_code, exception.what()};
  } catch (...) {
    return {foreign_code, "unknown exception"};
  }
}

}  // namespace keirin::detail
