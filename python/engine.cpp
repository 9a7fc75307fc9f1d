// Engine and Kernel, which can be written in Python.
#include "python/engine.hpp"

#include <nanobind/typing.h>

#include <keirin/needs.hpp>

#include "python/callback.hpp"
#include "python/numpy.hpp"

namespace bindings {
namespace {

struct OwningKernel {
  nb::object run;
};

using Condition = Callable<bool(const Problem&)>;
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

/// An entry of a dict, which goes with this. That may happen on any thread.
class Entry {
 public:
  Entry(nb::handle dict, nb::handle value) : dict_(dict), value_(value) {
    const nb::int_ key(reinterpret_cast<std::uintptr_t>(this));
    dict_[key] = value;
    key_ = key.inc_ref();
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() {
    const nb::gil_scoped_acquire held;
    if (!held) return;
    const nb::error_scope earlier_error;
    // The collector may have cleared the dict.
    if (PyDict_DelItem(dict_.ptr(), key_.ptr()) != 0) PyErr_Clear();
    key_.dec_ref();
  }

  nb::handle value() const { return value_; }

 private:
  nb::handle dict_;
  nb::handle key_;  ///< Owned, but let go of while the GIL is held.
  nb::handle value_;
};

/// The `build` of an engine that is written in Python.
struct Builder {
  /// A weak reference to the Engine, in an owner that takes the GIL to let go of it.
  std::shared_ptr<nb::detail::pyfunc_wrapper> origin;
  nb::handle build;
  nb::handle kernels;

  Kernel operator()(const Request& request, const Config& /*config*/) const {
    const auto run = with_gil([&] {
      return std::make_shared<Entry>(kernels, nb::cast<OwningKernel>(build(request.problem)).run);
    });
    return Kernel{[run](const Context& context) {
      with_gil([&] { run->value()(*arrays_of(context.arguments)); });
    }};
  }
};

template <auto Field>
auto field(const OwningEngine& self) {
  return self.engine.*Field;
}

void create_engine(OwningEngine* self, const std::string& name, const std::vector<OpKind>& ops,
                   const Callable<OwningKernel(const Problem&)>& build,
                   const std::optional<Conditions>& conditions, int priority,
                   const std::string& version, const std::vector<Note>& notes) {
  const nb::dict named;
  for (const nb::handle item : conditions ? conditions->items() : nb::list()) {
    const auto [what, holds] = nb::cast<std::pair<nb::str, Condition>>(item);
    named[what] = holds;
  }
  new (self) OwningEngine{{.name = name,
                           .version = version,
                           .ops = ops,
                           .notes = notes,
                           .needs = {needs::no_epilogue(), needs::unquantized()},
                           .priority = {{.priority = priority}}},
                          build,
                          named};
}

}  // namespace

Engine engine_for_runtime(const OwningEngine& self, nb::handle kernels) {
  Engine engine = self.engine;
  if (!self.build) return engine;
  for (const auto [what, condition] : nb::borrow<nb::dict>(self.needs)) {
    const auto holds = borrowed_callback<bool, const Problem&>(condition);
    engine.needs.push_back({nb::cast<std::string>(what),
                            [holds](const Request& request) { return holds(request.problem); }});
  }
  const nb::weakref origin(nb::find(self));
  engine.build =
      Builder{std::make_shared<nb::detail::pyfunc_wrapper>(origin.ptr()), self.build, kernels};
  return engine;
}

OwningEngine engine_behind(const Engine& engine) {
  const auto* const builder = engine.build.target<Builder>();
  if (builder == nullptr) return {engine};
  const nb::object origin = nb::handle(builder->origin->f)();
  if (!origin.is_none()) return nb::cast<const OwningEngine&>(origin);
  return {
      {.name = engine.name, .version = engine.version, .ops = engine.ops, .notes = engine.notes}};
}

void bind_engine(nb::module_& module) {
  nb::class_<OwningKernel>(module, "Kernel", "What an engine builds for one problem.",
                           collectable<OwningKernel, &OwningKernel::run>())
      .def(nb::init<const Run&>(), "run"_a,
           "`run` gets a NumPy array for each operand, in order, and writes those of the outputs.\n"
           "They are views of memory that is not theirs, so it must not keep them.");
  nb::class_<OwningEngine>(module, "Engine", "One way to solve some problems.",
                           nb::is_weak_referenceable(),
                           collectable<OwningEngine, &OwningEngine::build, &OwningEngine::needs>())
      .def("__init__", &create_engine, "name"_a, "ops"_a, "build"_a, nb::kw_only(),
           "needs"_a = nb::none(), "priority"_a = default_priority, "version"_a = Engine{}.version,
           "notes"_a = nb::tuple(),
           "An engine for the CPU. It gets no problem with an epilogue or quantised operands.\n\n"
           "`needs` names the conditions without which it refuses. The highest priority wins.\n"
           "Change `version` when stored timings become stale.")
      .def_prop_ro("name", &field<&Engine::name>)
      .def_prop_ro("version", &field<&Engine::version>)
      .def_prop_ro("device", &field<&Engine::device>, "The kind that it runs on.")
      .def_prop_ro("ops", &field<&Engine::ops>)
      .def_prop_ro("notes", &field<&Engine::notes>)
      .def("__repr__",
           [](const OwningEngine& self) { return "<Engine " + self.engine.name + ">"; });
}

}  // namespace bindings
