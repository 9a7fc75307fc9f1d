// Building the keys of caches.
#pragma once

#include <string>
#include <type_traits>

namespace keirin::detail {

template <class... Values>
void append_bytes(std::string& key, const Values&... values) {
  static_assert((std::has_unique_object_representations_v<Values> && ...), "no padding");
  (key.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

}  // namespace keirin::detail
