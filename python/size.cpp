// Size, which acts as an int. Sums, products and floor division stay symbolic, comparisons record
// a guard, and all else fixes the size. So a tracer works whichever of its sizes are symbolic.
#include <nanobind/typing.h>

#include "python/bindings.hpp"

namespace bindings {
namespace {

thread_local TraceHandle current_trace;

using Anything = nb::typed<nb::object, nb::any>;

/// `function` takes two sizes. Without one, or beside what is no integer, the size is fixed.
void bind_operator(nb::class_<SymbolicSize>& type, const std::string& name, auto function,
                   bool reflected) {
  const auto apply = [=](const SymbolicSize& self, const Anything& other) -> Anything {
    if (nb::isinstance<Tensor>(other)) return nb::not_implemented();
    if constexpr (!std::is_null_pointer_v<decltype(function)>) {
      if (PythonSize size; PyIndex_Check(other.ptr()) && nb::try_cast(other, size)) {
        return nb::cast(reflected ? function(from_python(size), self.get())
                                  : function(self.get(), from_python(size)));
      }
    }
    const nb::object on_int = nb::module_::import_("operator").attr(("__" + name + "__").c_str());
    return reflected ? on_int(other, self.get().fix()) : on_int(self.get().fix(), other);
  };
  type.def(((reflected ? "__r" : "__") + name + "__").c_str(), apply, nb::arg().none());
}

void bind_operators(nb::class_<SymbolicSize>& type) {
  for (const bool reflected : {false, true}) {
    bind_operator(type, "add", std::plus<Size>(), reflected);
    bind_operator(type, "sub", std::minus<Size>(), reflected);
    bind_operator(type, "mul", std::multiplies<Size>(), reflected);
    bind_operator(type, "floordiv", std::divides<Size>(), reflected);
    bind_operator(type, "mod", std::modulus<Size>(), reflected);
    for (const char* name : {"truediv", "pow", "lshift", "rshift", "and", "or", "xor"}) {
      bind_operator(type, name, nullptr, reflected);
    }
  }
  bind_operator(type, "eq", std::equal_to<Size>(), false);
  bind_operator(type, "ne", std::not_equal_to<Size>(), false);
  bind_operator(type, "lt", std::less<Size>(), false);
  bind_operator(type, "le", std::less_equal<Size>(), false);
  bind_operator(type, "gt", std::greater<Size>(), false);
  bind_operator(type, "ge", std::greater_equal<Size>(), false);
}

}  // namespace

TraceHandle TraceHandle::current() { return current_trace; }

bool TraceHandle::is_current() const {
  return state_ && state_->trace != nullptr && state_ == current_trace.state_;
}

Trace& TraceHandle::get(const char* subject) const {
  if (!is_current()) {
    refuse(std::string(subject) + " is valid only within the call of the tracer that it came from");
  }
  return *state_->trace;
}

Shape TraceHandle::shape_of(const Tensor& tensor) {
  if (current_trace.is_current()) current_trace.state_->owners_of_sizes.push_back(tensor);
  return tensor.shape();
}

TraceHandle::Scope::Scope(Trace& trace) : outer_(current_trace) {
  own_.state_ = std::make_shared<State>(State{&trace});
  current_trace = own_;
}

TraceHandle::Scope::~Scope() {
  *own_.state_ = {};
  current_trace = outer_;
}

Size SymbolicSize::get() const {
  trace.get("a symbolic Size");
  return size;
}

PythonSize to_python(Size size) {
  if (size.is_fixed()) return size.hint();
  return SymbolicSize{size, current_trace};
}

Size from_python(const PythonSize& size) {
  const auto* const symbolic = std::get_if<SymbolicSize>(&size);
  return symbolic ? symbolic->get() : std::get<std::int64_t>(size);
}

std::vector<Size> from_python(const std::vector<PythonSize>& sizes) {
  std::vector<Size> list;
  list.reserve(sizes.size());
  for (const PythonSize& size : sizes) list.push_back(from_python(size));
  return list;
}

void bind_size(nb::module_& module) {
  nb::class_<SymbolicSize> type(
      module, "Size",
      "An integer that depends on the sizes of a Model's inputs. A fixed one is an int.\n\n"
      "`+ - * // %` give further sizes. A comparison answers for the call that is being traced,\n"
      "and inputs that answer otherwise get another graph. Any other use, such as `int(size)`,\n"
      "gives each value a graph of its own.");
  bind_operators(type);
  const auto fixed = [](const SymbolicSize& self) { return self.get().fix(); };
  type.def("__index__", fixed)
      .def("__int__", fixed)
      .def("__hash__", [=](const SymbolicSize& self) { return nb::hash(nb::int_(fixed(self))); })
      .def("__bool__", [](const SymbolicSize& self) { return self.get() != 0; })
      .def("__neg__", [](const SymbolicSize& self) { return -self.get(); })
      .def("__abs__", [](const SymbolicSize& self) { return std::max(self.get(), -self.get()); })
      .def_prop_ro(
          "hint", [](const SymbolicSize& self) { return self.get().hint(); },
          "The value in the call that is being traced. Reading it records nothing.")
      .def("__repr__",
           [](const SymbolicSize& self) { return "<Size " + text_of(self.size.hint()) + ">"; });
}

}  // namespace bindings
