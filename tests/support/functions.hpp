// The pointwise functions, for tests that go through them all.
#pragma once

#include <keirin/operation.hpp>
#include <vector>

namespace keirin::test {

inline bool needs_integers(Function function) {
  return function >= Function::shift_left && function <= Function::bit_xor;
}

/// Those that `pointwise` applies to this type.
inline std::vector<Function> functions_of(Type type) {
  std::vector<Function> functions;
  for (int index = 0; index <= static_cast<int>(Function::select); ++index) {
    const auto function = static_cast<Function>(index);
    if (function != Function::convert && (is_integer(type) || !needs_integers(function))) {
      functions.push_back(function);
    }
  }
  return functions;
}

}  // namespace keirin::test
