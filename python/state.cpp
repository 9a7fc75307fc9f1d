// State.
#include "python/gil.hpp"
#include "python/model.hpp"

namespace bindings {
namespace {

/// Each of a state's functions waits for any call that is using it.
State* copy_of(const State& self) {
  return without_gil([&] { return new State(self); });
}

}  // namespace

void bind_state(nb::module_& module) {
  nb::class_<State>(module, "State",
                    "What a model carries from one call to the next, such as a decoder's cache.\n"
                    "`Model.new_state` makes one. A call that fails leaves it as it was.")
      .def_prop_ro(
          "length", [](const State& self) { return without_gil([&] { return self.length(); }); },
          "The positions that its longest cache holds.")
      .def_prop_ro(
          "bytes", [](const State& self) { return without_gil([&] { return self.bytes(); }); },
          "What it takes of the host's memory, with its room to grow.")
      .def(
          "truncate",
          [](State& self, std::int64_t length) { without_gil([&] { self.truncate(length); }); },
          "length"_a, "Keeps only the first positions. With 0 it is as new.")
      .def("copy", &copy_of, "One with the same contents, in its own memory.")
      .def("__copy__", &copy_of)
      .def("__deepcopy__", [](const State& self, nb::handle /*memo*/) { return copy_of(self); });
}

}  // namespace bindings
