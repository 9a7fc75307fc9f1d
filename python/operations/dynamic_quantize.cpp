// Quantising with a scale and a zero point that follow from the data.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  nb::class_<QuantizedBytes>(module, "QuantizedBytes", "u8, with a scalar scale and zero point.")
      .def_ro("values", &QuantizedBytes::values)
      .def_ro("scale", &QuantizedBytes::scale)
      .def_ro("zero_point", &QuantizedBytes::zero_point);
  module.def("quantize_dynamically", &quantize_dynamically, "x"_a,
             "The 255 steps of u8 span x's range in this run, widened to include 0.");
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings
