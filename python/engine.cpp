// Engine and Kernel, which can be written in Python.
#include <nanobind/typing.h>

#include <keirin/needs.hpp>

#include "python/array.hpp"
#include "python/gil.hpp"

namespace bindings {
namespace {

using Condition = std::function<bool(const Problem&)>;
using Conditions = nb::typed<nb::mapping, nb::str, Condition>;
using Run = nb::typed<nb::callable, nb::ellipsis, nb::object>;

/// The priority of an engine that names none. It is above those of the built-in engines.
constexpr int default_priority = 100;

nb::list arrays_of(const Arguments& arguments) {
  nb::list arrays;
  for (std::size_t slot = 0; slot < arguments.operands.size(); ++slot) {
    const Operand& operand = arguments.operands[slot];
    arrays.append(numpy_view(arguments.buffers[slot], operand.spec, {}, operand.access));
  }
  return arrays;
}

void create_kernel(Kernel* self, const Run& run) {
  // The last copy of a kernel may go on any thread, so `run` needs an owner that takes the GIL.
  const auto owner = std::make_shared<nb::detail::pyfunc_wrapper>(run.ptr());
  new (self) Kernel{[owner](const Context& context) {
    with_gil([&] { nb::borrow(owner->f)(*arrays_of(context.arguments)); });
  }};
}

void create_engine(Engine* self, const std::string& name, const std::vector<OpKind>& ops,
                   const std::function<Kernel(const Problem&)>& build,
                   const std::optional<Conditions>& conditions, int priority,
                   const std::string& version, const std::vector<Note>& notes) {
  Engine engine{.name = name,
                .version = version,
                .ops = ops,
                .notes = notes,
                .needs = {needs::no_epilogue(), needs::unquantized()},
                .priority = {{.priority = priority}}};
  for (const nb::handle item : conditions ? conditions->items() : nb::list()) {
    const auto [what, holds] = nb::cast<std::pair<std::string, Condition>>(item);
    engine.needs.push_back({what, [holds = holds](const Request& request) {
                              return with_gil([&] { return holds(request.problem); });
                            }});
  }
  engine.build = [build](const Request& request, const Config& /*config*/) {
    return with_gil([&] { return build(request.problem); });
  };
  new (self) Engine(std::move(engine));
}

}  // namespace

void bind_engine(nb::module_& module) {
  nb::class_<Kernel>(module, "Kernel", "What an engine builds for one problem.")
      .def("__init__", &create_kernel, "run"_a,
           "`run` gets a NumPy array for each operand, in order, and writes those of the outputs.\n"
           "They are views of memory that is not theirs, so it must not keep them.");
  nb::class_<Engine>(module, "Engine", "One way to solve some problems.")
      .def("__init__", &create_engine, "name"_a, "ops"_a, "build"_a, nb::kw_only(),
           "needs"_a = nb::none(), "priority"_a = default_priority, "version"_a = Engine{}.version,
           "notes"_a = nb::tuple(),
           "An engine for the CPU. It gets no problem with an epilogue or quantised operands.\n\n"
           "`needs` names the conditions without which it refuses. The highest priority wins.\n"
           "Change `version` when stored timings become stale.")
      .def_ro("name", &Engine::name)
      .def_ro("version", &Engine::version)
      .def_ro("device", &Engine::device, "The kind that it runs on.")
      .def_ro("ops", &Engine::ops)
      .def_ro("notes", &Engine::notes)
      .def("__repr__", [](const Engine& self) { return "<Engine " + self.name + ">"; });
}

}  // namespace bindings
