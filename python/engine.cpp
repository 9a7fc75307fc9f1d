// Engine and Kernel.
#include "python/bindings.hpp"

namespace bindings {

void bind_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine", "One way to solve some problems.")
      .def_ro("name", &Engine::name)
      .def_ro("version", &Engine::version)
      .def_ro("device", &Engine::device, "The kind that it runs on.")
      .def_ro("ops", &Engine::ops)
      .def_ro("notes", &Engine::notes)
      .def("__repr__", [](const Engine& self) { return "<Engine " + self.name + ">"; });
}

}  // namespace bindings
