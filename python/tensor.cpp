// Tensors, with their arithmetic, and layouts.
#include <nanobind/operators.h>

#include "python/bindings.hpp"

namespace bindings {
namespace {

std::string repr_of(const Layout& layout) {
  switch (layout.kind) {
    case Layout::Kind::row_major:
      return "row_major";
    case Layout::Kind::channels_last:
      return "channels_last";
    case Layout::Kind::ordered:
      return "ordered(" + to_string(layout.values) + ")";
    case Layout::Kind::strided:
      return "strided(" + to_string(layout.values) + ")";
    case Layout::Kind::open:
      break;
  }
  return "any_layout";
}

void bind_layouts(nb::module_& module) {
  nb::class_<Layout>(module, "Layout",
                     "How a tensor lies in memory. Dimensions are always in logical order.")
      .def("strides_for", &Layout::strides_for, "dims"_a, "In elements.")
      .def("__repr__", &repr_of);
  module.attr("row_major") = row_major;
  module.attr("channels_first") = channels_first;
  module.attr("channels_last") = channels_last;
  module.attr("any_layout") = any_layout;
  module.def("ordered", &ordered, "axes"_a, "Dense, with the axes from outermost to innermost.");
  module.def("strided", &strided, "strides"_a, "In elements. An input may have zeros.");
}

Tensor power(const Tensor& x, double factor, double exponent) {
  return pointwise({Function::pow, factor, exponent}, {x});
}

void bind_arithmetic(nb::class_<Tensor>& tensor) {
  const auto with_number = [&](const char* name, Tensor (*function)(const Tensor&, double)) {
    tensor.def(name, function, nb::is_operator());
  };
  const auto plus = [](const Tensor& x, double number) { return linear(x, 1, number); };
  const auto times = [](const Tensor& x, double number) { return linear(x, number); };
  tensor.def(nb::self + nb::self).def(nb::self * nb::self);
  tensor.def(nb::self - nb::self).def(nb::self / nb::self);  // NOLINT(misc-redundant-expression)
  tensor.def("__matmul__", &matmul, nb::is_operator());
  tensor.def("__neg__", [](const Tensor& x) { return linear(x, -1); });
  with_number("__add__", plus);
  with_number("__radd__", plus);
  with_number("__sub__", [](const Tensor& x, double number) { return linear(x, 1, -number); });
  with_number("__rsub__", [](const Tensor& x, double number) { return linear(x, -1, number); });
  with_number("__mul__", times);
  with_number("__rmul__", times);
  with_number("__truediv__", [](const Tensor& x, double number) { return linear(x, 1 / number); });
  with_number("__rtruediv__", [](const Tensor& x, double number) { return power(x, number, -1); });
  with_number("__pow__", [](const Tensor& x, double number) { return power(x, 1, number); });
  // Otherwise `array * tensor` would add an operation for each element.
  tensor.attr("__array_ufunc__") = nb::none();
}

}  // namespace

void bind_tensor(nb::module_& module) {
  bind_layouts(module);
  nb::class_<Tensor> tensor(module, "Tensor", "A tensor of a graph. It keeps the graph alive.");
  tensor.def_prop_ro("name", &Tensor::name)
      .def_prop_ro("type", &Tensor::type)
      .def_prop_ro("dims", &Tensor::dims)
      .def_prop_ro("rank", &Tensor::rank)
      .def("__repr__", [](const Tensor& self) {
        return nb::str("<Tensor {!r} {} {}>")
            .format(self.name(), name_of(self.type()), to_string(self.dims()));
      });
  bind_arithmetic(tensor);
}

}  // namespace bindings
