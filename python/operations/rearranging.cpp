// Views, concat and pad.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  bind_enumeration<PadMode>(module, "PadMode", "What padding is filled with.");
  module.def("concat", &concat, "parts"_a, "axis"_a, "Joins tensors along an axis.");
  Keywords<PadOptions, Shape, Shape, PadMode, Number>::bind<Tensor>(
      module, "pad", &pad,
      "A list has one entry for each axis; a negative one crops. `after` is `before` by default.",
      std::tuple("before"_a, dims_field("after"), "mode"_a = PadMode::constant, "value"_a = 0.0),
      "x"_a);
  module.def("reshape", &reshape, "x"_a, "dims"_a, "The same elements, in row-major order.");
  module.def("transpose", &transpose, "x"_a, "axes"_a, "Axis i of the result is `axes[i]` of x.");
  module.def("slice", &keirin::slice, "x"_a, "axis"_a, "begin"_a, "end"_a, "step"_a = 1,
             "Elements `begin` up to but not including `end`, every `step`th.");
  module.def("split", &split, "x"_a, "axis"_a, "sizes"_a,
             "Consecutive slices of these sizes, which add up to the axis.");
  module.def("broadcast", &broadcast, "x"_a, "dims"_a, "Repeats x, as in NumPy.");

  using Blocks = std::vector<std::pair<std::int64_t, std::int64_t>>;
  nb::class_<BlockedLayout>(
      module, "BlockedLayout",
      "How a tensor is stored in blocks. nChw16c is BlockedLayout([(1, 16)]).")
      .def(
          "__init__",
          [](BlockedLayout* self, const Blocks& blocks, const Dims& order) {
            new (self) BlockedLayout{.order = order};
            for (const auto& [axis, size] : blocks) self->blocks.push_back({axis, size});
          },
          "blocks"_a, "order"_a = nb::tuple(),
          "Each block is an axis and a size, the innermost last. `order` is that of the outer "
          "axes.")
      .def("stored_dims", &BlockedLayout::stored_dims, "dims"_a);
  module.def("to_blocked", &to_blocked, "x"_a, "layout"_a, "The stored form, padded with zeros.");
  module.def("from_blocked", &from_blocked, "stored"_a, "layout"_a, "dims"_a,
             "The tensor of these dimensions that `stored` holds.");
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings
