// Python's callables as the library's callbacks.
//
// Python's collector cannot see into the library, so a callable that the library owned could never
// be freed if it referred to its own runtime. So the library only borrows callables. They belong to
// the Python objects through which they can be called, which show them to the collector.
#pragma once

#include "python/gil.hpp"

namespace bindings {

template <class Signature>
using Callable = nb::typed<nb::callable, Signature>;

/// The caller keeps `callable` alive for as long as the library may call the result. For a null
/// handle, that is empty.
template <class Result, class... Arguments>
std::function<Result(Arguments...)> borrowed_callback(nb::handle callable) {
  if (!callable) return nullptr;
  return [callable](Arguments... arguments) {
    return with_gil([&] { return nb::cast<Result>(callable(arguments...)); });
  };
}

/// For a class's binding: shows the collector these members, each an `nb::object`. They never need
/// clearing, since a cycle can only be closed by changing some list, dict or cell, which is
/// cleared.
template <class Class, auto... Members>
nb::type_slots collectable() {
  constexpr traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    for (PyObject* const member : {(nb::inst_ptr<Class>(self)->*Members).ptr()...})
      Py_VISIT(member);
    return 0;
  };
  static const std::array<PyType_Slot, 2> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {0, nullptr}}};
  return nb::type_slots(slots.data());
}

}  // namespace bindings
