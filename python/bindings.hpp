// What all the bindings share: nanobind, the conversion of sizes, and the module's parts.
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

#include "python/size.hpp"

template <>
struct nanobind::detail::type_caster<keirin::Number> : type_caster<keirin::Number::Variant> {
  template <class>
  using Cast = keirin::Number;

  explicit operator keirin::Number() { return operator keirin::Number::Variant&(); }
};

/// Dims and Shape: any sequence on the way in, and a tuple on the way out.
template <class Entry>
struct nanobind::detail::type_caster<keirin::PerAxis<Entry>> {
  static constexpr bool is_shape = std::is_same_v<Entry, keirin::Size>;
  using Element = std::conditional_t<is_shape, bindings::PythonSize, Entry>;
  using Value = keirin::PerAxis<Entry>;
  template <class>
  using Cast = Value;
  // NOLINTNEXTLINE(readability-identifier-naming): nanobind looks for this name.
  static constexpr auto Name = io_name("collections.abc.Sequence[", "tuple[") +
                               make_caster<Element>::Name + io_name("]", ", ...]");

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

  /// Too long a sequence, or a size of another trace, is refused only here, where an Error can say
  /// why.
  explicit operator Value() const {
    if constexpr (is_shape) {
      return Value(bindings::from_python(list.value));
    } else {
      return Value(list.value);
    }
  }

  make_caster<std::vector<Element>> list;
};

// Not inside `keirin`, all of which is exported.
namespace bindings {

namespace nb = nanobind;
using namespace keirin;
using namespace nb::literals;

// In the order in which they are called: a default value's type must be bound before it is used.
void bind_enumerations(nb::module_& module);
void bind_problem(nb::module_& module);
void bind_size(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_tuning(nb::module_& module);
void bind_candidate(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_model(nb::module_& module);
void bind_onnx(nb::module_& module);
void bind_torch(nb::module_& module);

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

/// For text from a file, or a path, neither of which need be UTF-8.
inline nb::str decoded(std::string_view text) {
  const auto length = static_cast<Py_ssize_t>(text.size());
  PyObject* const result = PyUnicode_DecodeUTF8(text.data(), length, "surrogateescape");
  if (result == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(result);
}

/// What `__reduce__` returns for an object that this call of its class makes anew.
nb::tuple reduction(nb::handle type, auto&&... arguments) {
  const nb::object partial = nb::module_::import_("functools").attr("partial");
  return nb::make_tuple(partial(type, std::forward<decltype(arguments)>(arguments)...),
                        nb::tuple());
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
