// The gathers, scatter and update_slice.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  bind_enumeration<Indexing>(module, "Indexing", "Which gather a scatter undoes.");
  bind_enumeration<ScatterMode>(module, "ScatterMode",
                                "What a scatter makes of an element and its updates.");
  module.def("gather", &gather, "x"_a, "indices"_a, "axis"_a = 0,
             "x's slices along `axis`, whose place the axes of `indices` take.");
  module.def("gather_elements", &gather_elements, "x"_a, "indices"_a, "axis"_a = 0,
             "Each index picks one element along `axis`. The result is shaped like the indices.");
  module.def("gather_coordinates", &gather_coordinates, "x"_a, "indices"_a, "batch_axes"_a = 0,
             "The last axis of the indices has a slice's coordinates along x's axes after the "
             "batch's.");
  Keywords<Scatter, Indexing, int, ScatterMode>::bind<Tensor, Tensor, Tensor>(
      module, "scatter", &scatter,
      "x, with the updates put where a gather would have found them, in their order.",
      std::tuple("indexing"_a = Indexing::slices, "axis"_a = 0, "mode"_a = ScatterMode::replace),
      "x"_a, "indices"_a, "updates"_a);
  module.def("update_slice", &update_slice, "x"_a, "updates"_a, "start"_a, "axis"_a,
             "x, with the updates in place of its slice from `start` on. As an output that aliases "
             "x, it writes only that slice.");
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings
