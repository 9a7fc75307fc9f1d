// What all the bindings share: nanobind, the conversion of Dims, and the module's parts.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <keirin/engine.hpp>
#include <keirin/keirin.hpp>
#include <sstream>

/// Any sequence of integers on the way in, and a tuple on the way out.
template <>
struct nanobind::detail::type_caster<keirin::Dims> {
  using Value = keirin::Dims;
  template <class>
  using Cast = Value;
  // NOLINTNEXTLINE(readability-identifier-naming): nanobind looks for this name.
  static constexpr auto Name = io_name("collections.abc.Sequence[int]", "tuple[int, ...]");

  template <class>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    return list.from_python(source, flags, cleanup);
  }

  static handle from_cpp(const Value& dims, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return nanobind::tuple(cast(std::vector(dims.begin(), dims.end()))).release();
  }

  /// Too long a sequence is refused only here, where an Error can say why.
  explicit operator Value() const { return Value(list.value); }

  make_caster<std::vector<std::int64_t>> list;
};

template <>
struct nanobind::detail::type_caster<keirin::Shape> : type_caster<keirin::Dims> {
  template <class>
  using Cast = keirin::Shape;
  explicit operator keirin::Shape() const { return keirin::Dims(list.value); }
};

template <>
struct nanobind::detail::type_caster<keirin::Size> : type_caster<std::int64_t> {
  template <class>
  using Cast = keirin::Size;
  explicit operator keirin::Size() const { return value; }
};

// Not inside `keirin`, all of which is exported.
namespace bindings {

namespace nb = nanobind;
using namespace keirin;
using namespace nb::literals;

// In the order in which they are called: a default value's type must be bound before it is used.
void bind_enumerations(nb::module_& module);
void bind_problem(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_tuning(nb::module_& module);
void bind_candidate(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_runtime(nb::module_& module);

/// For one that the library lists.
template <class Enumeration>
void bind_enumeration(nb::module_& module, const char* name, const char* doc) {
  nb::enum_<Enumeration> type(module, name, doc);
  int value = 0;
  for (const std::string_view word : keirin::detail::Listing<Enumeration>::names) {
    type.value(std::string(word).c_str(), static_cast<Enumeration>(value++));
  }
}

[[noreturn]] inline void refuse(std::string message) {
  throw Error(ErrorCode::invalid_argument, std::move(message));
}

/// Without a final newline, since `print` adds one.
template <class Printable>
std::string text_of(const Printable& value) {
  std::ostringstream stream;
  stream << value;
  std::string text = stream.str();
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace bindings
