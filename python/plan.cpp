// Plan: from a mapping of arrays to a run.
#include "python/plan.hpp"

#include <nanobind/typing.h>

#include "python/array.hpp"
#include "python/callback.hpp"
#include "python/dlpack.hpp"
#include "python/numpy.hpp"

namespace bindings {

PlanWithPorts::PlanWithPorts(Plan plan, std::optional<int> gpu, nb::object runtime_kernels)
    : kernels(std::move(runtime_kernels)), plan_(std::move(plan)), gpu_(gpu) {
  const auto add = [&](const PlanPort& port, Access access, const std::string& kind) {
    by_name_.emplace(port.name, ports_.size());
    ports_.push_back({port, access, "run: " + kind + " \"" + port.name + '"'});
  };
  for (const PlanPort& port : plan_.inputs()) add(port, Access::read, "input");
  for (const PlanPort& port : plan_.outputs()) add(port, Access::written, "output");
}

const PlanWithPorts::Port& PlanWithPorts::port(nb::handle key) const {
  std::string name;
  const Tensor* tensor = nullptr;
  if (!nb::try_cast(key, name) && nb::try_cast(key, tensor) && tensor) name = tensor->name();
  const auto [first, last] = by_name_.equal_range(name);
  if (!tensor && std::distance(first, last) > 1) {
    refuse("the plan has several tensors named \"" + name + "\", so use the tensors as keys");
  }
  for (auto each = first; each != last; ++each) {
    if (!tensor || ports_[each->second].uid == tensor->uid()) return ports_[each->second];
  }
  nb::list names;
  for (const Port& each : ports_) names.append(each.name);
  refuse(nb::str("the plan has no input or output {!r}, only {}").format(key, names).c_str());
}

namespace {

/// Keys are tensors or names. A mapping's key type is invariant, so no union would do.
using ArrayMapping = nb::typed<nb::mapping, nb::any, nb::object>;

/// The buffers of one run, which it keeps alive.
class Buffers {
 public:
  Buffers(const PlanWithPorts& plan, const ArrayMapping& arrays, std::uintptr_t stream)
      : plan_(plan), stream_(stream), is_bound_(plan.ports().size()) {
    bindings_.reserve(is_bound_.size());
    borrowed_.reserve(is_bound_.size());
    for (const nb::handle item : arrays.items()) borrow(plan.port(item[0]), item[1]);
  }

  /// Binds a new NumPy array to each output that has none, and returns those by name.
  nb::dict allocate_outputs() {
    nb::dict outputs;
    for (const PlanWithPorts::Port& port : plan_.ports()) {
      if (port.access != Access::written || is_bound(port)) continue;
      if (plan_.gpu()) refuse(port.subject + " needs an array, since NumPy has none on a GPU");
      const nb::object name = nb::cast(port.name);
      if (outputs.contains(name)) refuse(port.subject + " needs a name of its own to be returned");
      outputs[name] = allocate(port);
    }
    return outputs;
  }

  /// The bytes of a row of u8, or none for None.
  std::span<std::byte> borrow_workspace(nb::handle object) {
    if (object.is_none()) return {};
    const std::string subject = "run: the workspace";
    Borrowed array = array_from(ready(object), subject, Access::written);
    check_place(array, plan_.gpu(), subject);
    check_fits(array, {u8, {array.spec.elements()}, {1}}, subject);
    borrowed_.push_back(array.memory);
    return {static_cast<std::byte*>(const_cast<void*>(array.memory.data())), array.spec.bytes()};
  }

  std::span<const Binding> bindings() const { return bindings_; }
  RunOptions options(int threads) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has a stream only as its address.
    return {.threads = threads, .stream = reinterpret_cast<void*>(stream_)};
  }

 private:
  nb::object ready(nb::handle object) const {
    return plan_.gpu() ? export_to_stream(object, stream_) : nb::borrow(object);
  }

  std::vector<bool>::reference is_bound(const PlanWithPorts::Port& port) {
    return is_bound_[&port - plan_.ports().data()];
  }

  void borrow(const PlanWithPorts::Port& port, nb::handle object) {
    Borrowed array = array_from(ready(object), port.subject, port.access);
    check_place(array, plan_.gpu(), port.subject);
    // Booleans are bytes, but not every byte that a plan writes is a boolean.
    if (array.spec.type == boolean && port.spec.type == u8 && port.access != Access::written) {
      array.spec.type = u8;
    }
    check_fits(array, port.spec, port.subject);
    is_bound(port) = true;
    bindings_.push_back({port.uid, array.memory.data()});
    borrowed_.push_back(std::move(array.memory));
  }

  nb::object allocate(const PlanWithPorts::Port& port) {
    constexpr int cache_line = 64;
    const std::size_t alignment = std::max(cache_line, port.spec.alignment);
    std::size_t room = port.spec.bytes() + alignment;
    void* data = operator new(room);
    const nb::capsule owner(data, [](void* memory) noexcept { operator delete(memory); });
    std::align(alignment, port.spec.bytes(), data, room);
    bindings_.push_back({port.uid, data});
    return numpy_view(data, port.spec, owner, Access::written);
  }

  const PlanWithPorts& plan_;
  std::uintptr_t stream_;
  std::vector<bool> is_bound_;
  std::vector<Binding> bindings_;
  std::vector<nb::ndarray<nb::ro>> borrowed_;
};

void run(const PlanWithPorts& self, const ArrayMapping& arrays, int threads, std::uintptr_t stream,
         nb::handle workspace) {
  Buffers buffers(self, arrays, stream);
  RunOptions options = buffers.options(threads);
  options.workspace = buffers.borrow_workspace(workspace);
  without_gil([&] { self.plan().run(buffers.bindings(), options); });
}

nb::dict call(const PlanWithPorts& self, const ArrayMapping& arrays, int threads,
              std::uintptr_t stream) {
  Buffers buffers(self, arrays, stream);
  nb::dict outputs = buffers.allocate_outputs();
  without_gil([&] { self.plan().run(buffers.bindings(), buffers.options(threads)); });
  return outputs;
}

Profile profile(const PlanWithPorts& self, const ArrayMapping& arrays, int threads,
                std::uintptr_t stream) {
  Buffers buffers(self, arrays, stream);
  const nb::dict outputs = buffers.allocate_outputs();
  return without_gil(
      [&] { return self.plan().profile(buffers.bindings(), buffers.options(threads)); });
}

void bind_parts(nb::module_& module) {
  nb::class_<PlanPort>(module, "PlanPort", "An input or an output of a plan.")
      .def_ro("name", &PlanPort::name)
      .def_ro("spec", &PlanPort::spec, "How it must lie in memory, open layouts included.")
      .def("__repr__", [](const PlanPort& self) { return "<PlanPort " + self.name + ">"; });
  nb::class_<PlanStep>(module, "PlanStep", "One kernel of a plan.")
      .def_ro("problem", &PlanStep::problem)
      .def_ro("tag", &PlanStep::tag, "Of the candidate that runs it.")
      .def_ro("notes", &PlanStep::notes)
      .def_ro("layout_copy", &PlanStep::layout_copy, "Whether the planner added it.")
      .def_ro("joined", &PlanStep::joined, "Whether it runs in one loop with the step before.")
      .def_ro("threads", &PlanStep::threads)
      .def("__repr__", [](const PlanStep& self) { return "<PlanStep " + self.tag + ">"; });
  nb::class_<Profile>(module, "Profile", "What each step took in one run. It prints as a table.")
      .def_ro("steps", &Profile::steps)
      .def_ro("seconds", &Profile::seconds, "One for each step.")
      .def("chrome_trace", &Profile::chrome_trace, "JSON that chrome://tracing and Perfetto open.")
      .def("__str__", &text_of<Profile>);
}

}  // namespace

void bind_plan(nb::module_& module) {
  bind_parts(module);
  nb::class_<PlanWithPorts>(module, "Plan",
                            "Kernels in order. It is immutable, may run on many threads at once,\n"
                            "outlives its graph and runtime, and prints as a line for each step.",
                            collectable<PlanWithPorts, &PlanWithPorts::kernels>())
      .def(
          "run", &run, "arrays"_a, nb::kw_only(), "threads"_a = 0, "stream"_a = 0,
          "workspace"_a = nb::none(),
          "Runs on an array for each input and output, keyed by tensor or by name.\n\n"
          "`threads` may be fewer than the plan's. `stream` is a CUDA stream's address.\n"
          "`workspace` is a row of at least `workspace_bytes` of uint8, in place of the runtime's.")
      .def("__call__", &call, "arrays"_a, nb::kw_only(), "threads"_a = 0, "stream"_a = 0,
           nb::sig(
               "def __call__(self, arrays: collections.abc.Mapping[typing.Any, object], *, "
               "threads: int = 0, stream: int = 0) -> dict[str, numpy.typing.NDArray[typing.Any]]"),
           "Runs, and returns by name a new NumPy array for each output that was given none.")
      .def("profile", &profile, "arrays"_a, nb::kw_only(), "threads"_a = 0, "stream"_a = 0,
           "Runs once, timing each step. Outputs may be left out.")
      .def(
          "spec", [](const PlanWithPorts& self, nb::handle key) { return self.port(key).spec; },
          "key"_a, nb::sig("def spec(self, key: Tensor | str) -> TensorSpec"),
          "How an input or output must lie in memory, open layouts included.")
      .def_prop_ro(
          "inputs", [](const PlanWithPorts& self) { return self.plan().inputs(); },
          "In the order in which the graph declared them.")
      .def_prop_ro(
          "outputs", [](const PlanWithPorts& self) { return self.plan().outputs(); },
          "In the order in which the graph declared them.")
      .def_prop_ro("steps",
                   [](const PlanWithPorts& self) {
                     return std::vector(self.plan().steps().begin(), self.plan().steps().end());
                   })
      .def_prop_ro("workspace_bytes",
                   [](const PlanWithPorts& self) { return self.plan().workspace_bytes(); })
      .def_prop_ro(
          "uses_reference", [](const PlanWithPorts& self) { return self.plan().uses_reference(); },
          "Whether a step fell back to the reference engine, which is very slow.")
      .def("__str__", [](const PlanWithPorts& self) { return text_of(self.plan()); });
}

}  // namespace bindings
