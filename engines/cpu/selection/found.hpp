// The outputs of an operation that lists what it finds: rows of s64, and their count.
#pragma once

#include <keirin/needs.hpp>

namespace keirin::engines {

inline std::vector<Need> plain_rows() {
  return {needs::no_epilogue(), needs::type(Role::result, {s64}),
          needs::layout(Role::result, row_major)};
}

inline void write_count(const Arguments& arguments, std::int64_t count) {
  if (auto* const to = arguments.get<std::int64_t>(Role::count)) *to = count;
}

}  // namespace keirin::engines
