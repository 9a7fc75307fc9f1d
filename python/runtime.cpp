// Runtime and Device.
#include "python/runtime.hpp"

#include <nanobind/stl/filesystem.h>

#include "python/callback.hpp"
#include "python/engine.hpp"
#include "python/options.hpp"
#include "python/plan.hpp"

namespace bindings {
namespace {

using Path = std::filesystem::path;

void create(RuntimeOnDevice* self, const std::optional<NumberedDevice>& given, int threads,
            std::size_t cache_bytes,
            const std::optional<Callable<void(LogLevel, std::string_view)>>& log,
            const std::optional<Path>& store, const std::vector<Path>& shipped_stores) {
  const NumberedDevice device = given ? *given : NumberedDevice{cpu()};
  const nb::object sink = log ? nb::object(*log) : nb::object();
  const RuntimeOptions options{.device = device.device,
                               .threads = threads,
                               .cache_bytes = cache_bytes,
                               .log = borrowed_callback<void, LogLevel, std::string_view>(sink),
                               .store = store ? store->string() : Store::default_path(),
                               .shipped_stores = {shipped_stores.begin(), shipped_stores.end()}};
  const RuntimeOnDevice::Recipe recipe = {!given, cache_bytes,
                                          store ? std::optional(options.store) : std::nullopt,
                                          options.shipped_stores};
  new (self)
      RuntimeOnDevice{sink, {}, {}, without_gil([&] { return Runtime(options); }), device, recipe};
}

nb::tuple reduce_runtime(const RuntimeOnDevice& self) {
  const RuntimeOnDevice::Recipe& recipe = self.recipe;
  if (!recipe.has_default_device || recipe.has_plugins || nb::len(self.engines) > 0) {
    refuse("a Runtime that was given a device, an engine or a plugin cannot be pickled");
  }
  return reduction(nb::type<RuntimeOnDevice>(), "threads"_a = self.runtime.threads(),
                   "cache_bytes"_a = recipe.cache_bytes, "log"_a = self.log ? self.log : nb::none(),
                   "store"_a = recipe.store, "shipped_stores"_a = recipe.shipped_stores);
}

void load_plugin(RuntimeOnDevice& self, const Path& name) {
  without_gil([&] { self.runtime.load_plugin(name); });
  self.recipe.has_plugins = true;
}

/// Binds a method that takes a graph, `Extra...`, and the fields of PlanOptions as keywords.
template <class... Extra>
void bind_planning(nb::class_<RuntimeOnDevice>& runtime, const char* name, auto method,
                   const char* doc, const auto&... extra) {
  runtime.def(
      name,
      [method](const RuntimeOnDevice& self, const Graph& graph, Extra... arguments,
               const OwningFilter& filter, const Numerics& numerics, int threads,
               const PlanWithPorts* hint, const EffortOrName& effort, const OwningTuning& tuning,
               const std::vector<std::string>& pin) {
        const PlanOptions options{.filter = filter.filter,
                                  .numerics = numerics,
                                  .threads = threads,
                                  .hint = hint ? std::optional(hint->plan()) : std::nullopt,
                                  .effort = effort_from(effort),
                                  .tuning = interruptible(tuning.tuning),
                                  .pin = pin};
        return method(self, graph, arguments..., options);
      },
      "graph"_a, extra..., nb::kw_only(), "filter"_a = OwningFilter{}, "numerics"_a = Numerics{},
      "threads"_a = 0, "hint"_a = nb::none(), "effort"_a = Effort::heuristic,
      "tuning"_a = OwningTuning{}, "pin"_a = nb::tuple(), doc);
}

PlanWithPorts plan(const RuntimeOnDevice& self, const Graph& graph, const Candidate* candidate,
                   const PlanOptions& options) {
  Plan made = without_gil([&] {
    return candidate ? self.runtime.plan(graph, *candidate, options)
                     : self.runtime.plan(graph, options);
  });
  return {std::move(made), self.device.gpu, self.kernels};
}

Explanation explain(const RuntimeOnDevice& self, const Graph& graph, const PlanOptions& options) {
  return without_gil([&] { return self.runtime.explain(graph, options); });
}

std::vector<Candidate> candidates(const RuntimeOnDevice& self, const Graph& graph,
                                  const OwningFilter& filter, const Numerics& numerics) {
  return without_gil([&] {
    std::vector<Candidate> list;
    for (const Candidate& each : self.runtime.candidates(graph, filter.filter, numerics)) {
      list.push_back(each);
    }
    return list;
  });
}

void add_engine(RuntimeOnDevice& self, const OwningEngine& engine) {
  const Engine borrowing = engine_for_runtime(engine, self.kernels);
  self.engines.append(nb::find(engine));
  without_gil([&] { self.runtime.add_engine(borrowing); });
}

std::vector<OwningEngine> engines_of(const RuntimeOnDevice& self) {
  std::vector<OwningEngine> engines;
  std::ranges::transform(without_gil([&] { return self.runtime.engines(); }),
                         std::back_inserter(engines), engine_behind);
  return engines;
}

template <auto Fact>
auto fact(const NumberedDevice& self) {
  return self.device->facts().*Fact;
}

void bind_device(nb::module_& module) {
  nb::class_<NumberedDevice>(module, "Device", "Where plans run.")
      .def_prop_ro("kind", &fact<&DeviceFacts::kind>, "Either cpu or cuda.")
      .def_prop_ro("model", &fact<&DeviceFacts::model>)
      .def_prop_ro("instruction_set", &fact<&DeviceFacts::instruction_set>)
      .def_prop_ro("cores", &fact<&DeviceFacts::cores>, "That this process may use.");
  module.def(
      "cpu", [](const std::string& cap) { return NumberedDevice{cpu(cap)}; }, "cap"_a = "",
      "The host. Kernels use no instruction set beyond `cap`, or else KEIRIN_MAX_ISA.");
  module.def("cpu_instruction_sets", &cpu_instruction_sets,
             "Those that this build can run on this host, best first.");
  module.def(
      "cuda", [](int index) { return NumberedDevice{cuda(index), index}; }, "index"_a = 0,
      "An NVIDIA GPU. The error says what is missing: the plugin, the driver or a library.");
  module.def(
      "cuda_profile", [](const Path& profile) { return NumberedDevice{cuda_profile(profile), 0}; },
      "profile"_a, "A GPU for which graphs can only be explained: h100, or a saved profile.");
}

}  // namespace

void bind_runtime(nb::module_& module) {
  bind_device(module);
  nb::class_<CacheStatistics>(module, "CacheStatistics", "Of a runtime's plan cache.")
      .def_ro("hits", &CacheStatistics::hits)
      .def_ro("misses", &CacheStatistics::misses)
      .def_ro("bytes", &CacheStatistics::bytes, "Held by the plan cache.")
      .def_ro("packed_bytes", &CacheStatistics::packed_bytes, "Of living plans' packed constants.");

  nb::class_<RuntimeOnDevice> runtime(
      module, "Runtime", "A device, its engines, its threads, the plan cache and the store.",
      collectable<RuntimeOnDevice, &RuntimeOnDevice::log, &RuntimeOnDevice::engines,
                  &RuntimeOnDevice::kernels>());
  runtime.def("__init__", &create, "device"_a = nb::none(), nb::kw_only(), "threads"_a = 0,
              "cache_bytes"_a = RuntimeOptions{}.cache_bytes, "log"_a = nb::none(),
              "store"_a = nb::none(), "shipped_stores"_a = nb::tuple(),
              "By default on the CPU, with a thread for each core.\n\n"
              "Races are kept in `store`: by default `Store.default_path()`, and nowhere if it is\n"
              "empty. `shipped_stores` are read as well, but never written.");
  bind_planning<const Candidate*>(
      runtime, "plan", &plan,
      "Makes a plan, in which `candidate` does its piece of the graph. Ctrl-C stops its races.\n\n"
      "Open layouts follow their namesakes in the plan `hint`. A piece that has one of the tags\n"
      "of `pin` among its candidates takes it, whatever priorities and races say.",
      "candidate"_a = nb::none());
  bind_planning(runtime, "explain", &explain,
                "Every engine's rank or refusal, for each step. It races as `plan` would.");
  runtime
      .def("candidates", &candidates, "graph"_a, nb::kw_only(), "filter"_a = OwningFilter{},
           "numerics"_a = Numerics{}, "For each piece of the graph in turn, best first.")
      .def("add_engine", &add_engine, "engine"_a,
           "Lets it compete for the problems of later plans.")
      .def("__reduce__", &reduce_runtime)
      .def("load_plugin", &load_plugin, "name"_a,
           "A path, or the name of a plugin that came with the library.")
      .def(
          "cache_statistics",
          [](const RuntimeOnDevice& self) { return self.runtime.cache_statistics(); }, Unlocked())
      .def_prop_ro("engines", &engines_of)
      .def_ro("device", &RuntimeOnDevice::device)
      .def_prop_ro("threads", [](const RuntimeOnDevice& self) { return self.runtime.threads(); });
}

}  // namespace bindings
