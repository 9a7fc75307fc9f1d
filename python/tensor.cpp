// Tensors, with their arithmetic, and layouts.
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

/// A size as the operand beside `x`. It stays symbolic where a tensor holds it just as a number is
/// held.
Tensor beside(Function function, const Tensor& x, const SymbolicSize& symbolic, bool size_first) {
  const Size size = symbolic.get();
  if (x.type() != f32 && x.type() != f64 && x.type() != s64) {
    return size_first ? pointwise(function, size.fix(), x) : pointwise(function, x, size.fix());
  }
  const Tensor scalar = convert(reshape(symbolic.trace.get().tensor_of({&size, 1}), {}), x.type());
  return size_first ? pointwise({function}, {scalar, x}) : pointwise({function}, {x, scalar});
}

/// Binds `__NAME__` and `__rNAME__`, beside tensors, numbers and sizes.
void bind_operator(nb::class_<Tensor>& tensor, const std::string& name, Function function) {
  const std::string forward = "__" + name + "__";
  tensor.def(
      forward.c_str(),
      [=](const Tensor& a, const Tensor& b) { return pointwise({function}, {a, b}); },
      nb::is_operator());
  tensor.def(
      forward.c_str(), [=](const Tensor& a, Number b) { return pointwise(function, a, b); },
      nb::is_operator());
  tensor.def(
      forward.c_str(),
      [=](const Tensor& a, const SymbolicSize& b) { return beside(function, a, b, false); },
      nb::is_operator());
  if (is_comparison(function)) return;  // Python turns those around by itself.
  const std::string reflected = "__r" + name + "__";
  tensor.def(
      reflected.c_str(), [=](const Tensor& b, Number a) { return pointwise(function, a, b); },
      nb::is_operator());
  tensor.def(
      reflected.c_str(),
      [=](const Tensor& b, const SymbolicSize& a) { return beside(function, b, a, true); },
      nb::is_operator());
}

/// With a constant exponent, `pow` has vector code that `power` lacks.
Tensor raised(const Tensor& x, Number exponent) {
  if (is_integer(x.type())) return pointwise(Function::power, x, exponent);
  const double beta = std::visit([](auto it) { return static_cast<double>(it); }, exponent);
  return pointwise(beta == 2 ? Formula{Function::square} : Formula{Function::pow, 1, beta}, {x});
}

void bind_arithmetic(nb::class_<Tensor>& tensor) {
  using enum Function;
  tensor.def("__pow__", &raised, nb::is_operator());
  const std::pair<const char*, Function> operators[] = {{"add", add},
                                                        {"sub", sub},
                                                        {"mul", mul},
                                                        {"truediv", div},
                                                        {"floordiv", floor_div},
                                                        {"mod", remainder},
                                                        {"lshift", shift_left},
                                                        {"rshift", shift_right},
                                                        {"and", bit_and},
                                                        {"or", bit_or},
                                                        {"xor", bit_xor},
                                                        {"lt", lt},
                                                        {"le", le},
                                                        {"gt", gt},
                                                        {"ge", ge}};
  for (const auto& [name, function] : operators) bind_operator(tensor, name, function);
  tensor.def(
      "__pow__", [](const Tensor& a, const Tensor& b) { return pointwise({power}, {a, b}); },
      nb::is_operator());
  tensor.def(
      "__rpow__", [](const Tensor& b, Number a) { return pointwise(power, a, b); },
      nb::is_operator());
  tensor.def(
      "__matmul__", [](const Tensor& x, const Tensor& w) { return matmul(x, w); },
      nb::is_operator());
  tensor.def("__invert__", &bit_not);
  tensor.def("__abs__", [](const Tensor& x) { return pointwise({abs}, {x}); });
  tensor.def("__neg__", [](const Tensor& x) {
    return is_integer(x.type()) ? pointwise(sub, 0, x) : keirin::linear(x, -1);
  });
  // Otherwise `array * tensor` would add an operation for each element.
  tensor.attr("__array_ufunc__") = nb::none();
}

}  // namespace

void bind_tensor(nb::module_& module) {
  bind_layouts(module);
  nb::class_<Tensor> tensor(module, "Tensor", "A tensor of a graph. It keeps the graph alive.");
  tensor.def_prop_ro("name", &Tensor::name)
      .def_prop_ro("type", &Tensor::type)
      .def_prop_ro("shape", &TraceHandle::shape_of,
                   "In a Model's graph, its sizes may be symbolic.")
      .def_prop_ro("dims", &Tensor::dims,
                   "In a Model's graph this fixes the shape, so other sizes need another graph.")
      .def_prop_ro("rank", &Tensor::rank)
      .def("__repr__", [](const Tensor& self) {
        return nb::str("<Tensor {!r} {} {}>")
            .format(self.name(), name_of(self.type()), to_string(self.shape()));
      });
  bind_arithmetic(tensor);
}

}  // namespace bindings
