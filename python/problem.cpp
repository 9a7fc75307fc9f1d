// Problem, with all that an engine needs to read of it.
#include <nanobind/operators.h>
#include <nanobind/typing.h>

#include "python/bindings.hpp"

namespace bindings {
namespace {

using Attributes = nb::typed<nb::dict, nb::str, nb::any>;

/// Flattens windows and forward operations, which leaves the keywords of the graph's functions.
template <class Fields>
void add_attributes(const Fields& fields, Attributes& attributes) {
  if constexpr (keirin::detail::Record<const Fields>) {
    const std::string_view* name = keirin::detail::Listing<Fields>::names.data();
    const auto add = [&]<class Field>(const Field& field) {
      const bool is_window = std::is_same_v<Fields, Window> && *name == "size";
      if constexpr (keirin::detail::Record<const Field>) {
        add_attributes(field, attributes);
      } else {
        attributes[nb::cast(is_window ? "window" : *name)] = nb::cast(field);
      }
      ++name;
    };
    std::apply([&](const auto&... each) { (add(each), ...); }, keirin::detail::fields_of(fields));
  }
}

Attributes attributes_of(const Problem& problem) {
  Attributes attributes;
  std::visit([&](const auto& fields) { add_attributes(fields, attributes); }, problem.operation);
  return attributes;
}

void bind_operands(nb::module_& module) {
  nb::class_<TensorSpec>(module, "TensorSpec", "A tensor whose layout is settled.")
      .def_ro("type", &TensorSpec::type)
      .def_ro("dims", &TensorSpec::dims)
      .def_ro("strides", &TensorSpec::strides, "In elements.")
      .def_ro("alignment", &TensorSpec::alignment, "In bytes. 0 is the element's size.")
      .def("__repr__", [](const TensorSpec& self) {
        return nb::str("<TensorSpec {} {}, strides {}>")
            .format(name_of(self.type), to_string(self.dims), to_string(self.strides));
      });
  nb::class_<Operand>(module, "Operand", "A tensor of a problem.")
      .def_ro("role", &Operand::role)
      .def_ro("spec", &Operand::spec)
      .def_ro("access", &Operand::access);
}

void bind_numerics(nb::module_& module) {
  nb::class_<Numerics>(module, "Numerics", "What a plan may trade for speed.")
      .def(nb::init<MathMode, Accumulation, bool, bool>(), nb::kw_only(),
           "math"_a = MathMode::strict, "accumulation"_a = Accumulation::strict,
           "deterministic"_a = false, "byte_activations"_a = false,
           "A deterministic plan gives the same bits on every run, at every thread count. With\n"
           "`byte_activations`, a matmul by weights of up to 8 bits may round x to 8 bits.")
      .def_ro("math", &Numerics::math)
      .def_ro("accumulation", &Numerics::accumulation)
      .def_ro("deterministic", &Numerics::deterministic)
      .def_ro("byte_activations", &Numerics::byte_activations)
      .def("__reduce__", [](const Numerics& self) {
        return reduction(
            nb::type<Numerics>(), "math"_a = self.math, "accumulation"_a = self.accumulation,
            "deterministic"_a = self.deterministic, "byte_activations"_a = self.byte_activations);
      });
}

}  // namespace

void bind_problem(nb::module_& module) {
  bind_operands(module);
  bind_numerics(module);
  nb::class_<Problem>(module, "Problem", "One piece of a graph that one kernel can do.")
      .def_static("parse", &Problem::parse, "text"_a, "Reads what `str` gives of a problem.")
      .def_prop_ro("kind", &Problem::kind)
      .def_prop_ro("attributes", &attributes_of, "Of its operation, such as a softmax's axis.")
      .def_ro("operands", &Problem::operands, "In the order in which a kernel gets its arrays.")
      .def_ro("numerics", &Problem::numerics)
      .def("__str__", &Problem::text)
      .def("__hash__", &Problem::hash)
      .def(nb::self == nb::self,  // NOLINT(misc-redundant-expression)
           nb::sig("def __eq__(self, other: object, /) -> bool"));
}

}  // namespace bindings
