// The extension module, keirin._core, which keirin/__init__.py re-exports.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void raise_in_python(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    nb::list refusals;
    for (const auto& [engine, reason] : error.refusals())
      refusals.append(std::pair(engine, reason));
    const char* const name =
        error.code() == ErrorCode::out_of_memory ? "OutOfMemoryError" : "Error";
    const nb::object type = nb::module_::import_("keirin").attr(name);
    PyErr_SetObject(type.ptr(), type(decoded(error.what()), error.code(), refusals).ptr());
  }
}

}  // namespace
}  // namespace bindings

NB_MODULE(_core, module) {
  using namespace bindings;
  module.doc() = "Keirin's C++ library. Use it through the package `keirin`.";
  // What a daemon thread holds is never freed. That is no cause for a report at exit.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_in_python);
  module.def("version", &version, "The library's version.");
  bind_enumerations(module);
  bind_problem(module);
  bind_size(module);
  bind_tensor(module);
  bind_graph(module);
  for (const auto bind : Operations::all()) bind(module);
  bind_engine(module);
  bind_tuning(module);
  bind_candidate(module);
  bind_plan(module);
  bind_runtime(module);
  bind_model(module);
  bind_onnx(module);
  bind_torch(module);
}
