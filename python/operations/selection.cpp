// Top-k, sorting, the positions of extremes, and lists whose length depends on the data.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  nb::class_<Sorted>(module, "Sorted", "Values, and the s64 position that each had along the axis.")
      .def_ro("values", &Sorted::values)
      .def_ro("indices", &Sorted::indices);
  module.def("top_k", &top_k, "x"_a, "k"_a, "axis"_a = -1, "largest"_a = true,
             "Best first. A NaN is larger than any number, and equal elements keep their order.");
  module.def("sort", &keirin::sort, "x"_a, "axis"_a = -1, "descending"_a = false,
             "A stable sort, in which a NaN is larger than any number.");
  const char* const extreme =
      "Keeps the axis, with one entry. A NaN wins, and of equal elements the first or the `last`.";
  module.def("argmax", &argmax, "x"_a, "axis"_a = -1, "last"_a = false, extreme);
  module.def("argmin", &argmin, "x"_a, "axis"_a = -1, "last"_a = false, extreme);

  nb::class_<Found>(module, "Found", "A list in s64, whose rows from `count` on hold -1.")
      .def_ro("rows", &Found::rows)
      .def_ro("count", &Found::count);
  module.def("nonzero", &nonzero, "x"_a, optional_field("capacity"),
             "A row of coordinates for each element that is not 0. By default there is room for "
             "all elements. The count includes those that had no room.");
  Keywords<NonMaxSuppression, std::int64_t, double, double, bool>::bind<Tensor, Tensor>(
      module, "non_max_suppression", &non_max_suppression,
      "From boxes [B, N, 4] and scores [B, C, N], a row (batch, class, box) for each box that is "
      "kept. A box is two opposite corners, or with `centred` its centre and its size.",
      std::tuple(nb::kw_only(), "most_per_class"_a, "iou_threshold"_a,
                 "score_threshold"_a.sig("-float('inf')") = NonMaxSuppression{}.score_threshold,
                 "centred"_a = false),
      "boxes"_a, "scores"_a);
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings
