// The names of a struct's fields and of an enumeration's values, listed once, beside the type.
// Equality, hashes, cache keys, a problem's text and Python's view of it all come from the listing.
// A struct that gains a member does not compile until that is listed. Callers need none of this.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <tuple>

namespace keirin::detail {

/// `names` of a struct's fields or an enumeration's values, and a struct's `fields` as a tuple of
/// references.
template <class T>
struct Listing;

template <class T>
concept Record = requires(T& value) { Listing<std::remove_const_t<T>>::fields(value); };

template <Record T>
auto fields_of(T& value) {
  return Listing<std::remove_const_t<T>>::fields(value);
}

template <class Enum>
std::string_view listed_name(Enum value) {
  return Listing<Enum>::names.at(static_cast<std::size_t>(value));
}

template <class Enum>
std::optional<Enum> listed_value(std::string_view name) {
  const auto& names = Listing<Enum>::names;
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

/// Splits "a, b, c", as the preprocessor spells a macro's arguments.
template <std::size_t count>
constexpr std::array<std::string_view, count> split_names(std::string_view list) {
  std::array<std::string_view, count> names;
  for (std::string_view& name : names) {
    name = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), name.size() + 2));
  }
  return names;
}

template <class Enum, std::size_t count>
constexpr bool in_declared_order(const std::array<Enum, count>& values) {
  for (std::size_t position = 0; position < count; ++position) {
    if (values[position] != static_cast<Enum>(position)) return false;
  }
  return true;
}

}  // namespace keirin::detail

#define KEIRIN_SPLIT(list) split_names<std::ranges::count(std::string_view(list), ',') + 1>(list)

// These two stand in namespace keirin.
#define KEIRIN_FIELDS(Struct, ...)                            \
  template <>                                                 \
  struct detail::Listing<Struct> {                            \
    static constexpr auto names = KEIRIN_SPLIT(#__VA_ARGS__); \
    static auto fields(auto& record) {                        \
      auto& [__VA_ARGS__] = record;                           \
      return std::tie(__VA_ARGS__);                           \
    }                                                         \
  }

#define KEIRIN_NAMES(Enum, ...)                                \
  template <>                                                  \
  struct detail::Listing<Enum> {                               \
    using enum Enum;                                           \
    static_assert(in_declared_order(std::array{__VA_ARGS__})); \
    static constexpr auto names = KEIRIN_SPLIT(#__VA_ARGS__);  \
  }
