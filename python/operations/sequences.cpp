// Running sums, ranges and the Fourier transform.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  Keywords<Scan, ReduceMode, int, bool, bool>::bind<Tensor>(
      module, "scan", &scan, "Running sums or products. Those of integers are s64.",
      std::tuple("mode"_a = ReduceMode::sum, "axis"_a = 0, "exclusive"_a = false,
                 "reverse"_a = false),
      "x"_a);
  module.def("arange", &arange, "start"_a, "step"_a, "count"_a,
             "Element i is start + i * step. It is made in each run, so no plan holds it.");
  module.def("triangular_mask", &triangular_mask, "diagonal"_a, "rows"_a, "columns"_a,
             "upper"_a = false,
             "True where column - row is at most `diagonal`, or with `upper` at least that.");
  module.def("rfft", &rfft, "x"_a,
             "The Fourier transform of real rows: [..., length] gives [..., length // 2 + 1, 2].");
  module.def("irfft", &irfft, "spectrum"_a, "length"_a,
             "The inverse of `rfft`, which gives rows of this length.");
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings
