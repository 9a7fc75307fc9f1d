// Model: from a mapping of arrays to a call, and from a Python function to a tracer.
#include "python/model.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/typing.h>

#include "python/callback.hpp"
#include "python/numpy.hpp"
#include "python/options.hpp"
#include "python/plan.hpp"
#include "python/runtime.hpp"

namespace bindings {

OwningModel::OwningModel(const std::function<Model(const ModelOptions&)>& make,
                         const RuntimeOnDevice* its_runtime, nb::dict keywords,
                         nb::object its_tracer)
    : tracer(std::move(its_tracer)),
      runtime(its_runtime ? nb::find(its_runtime) : nb::none()),
      options(std::move(keywords)) {
  const ModelOptions settings = {
      .runtime = its_runtime ? std::optional(its_runtime->runtime) : std::nullopt,
      .plan = plan_options_from(options)};
  model_ = without_gil([&] { return make(settings); });
  for (const ModelPort& port : model_->signature().outputs) {
    output_names_.push_back(decoded(port.name));
  }
}

/// Taking its plans out of the runtime's cache takes a lock.
OwningModel::~OwningModel() {
  const ReleasedGil released;
  model_.reset();
}

namespace {

using Outputs = std::variant<Tensor, std::vector<Tensor>>;

/// The arguments of one call, which it keeps alive.
class Call {
 public:
  Call(nb::handle arrays, nb::handle outputs, State* state, bool last_position)
      : options_{output_names_from(outputs), state, last_position} {
    if (!PyDict_Check(arrays.ptr()) &&
        !nb::isinstance(arrays, nb::module_::import_("collections.abc").attr("Mapping"))) {
      refuse(std::string("the inputs must be a dict of arrays by name, got ") +
             nb::inst_name(arrays).c_str());
    }
    // A copy, since reading an array may run any Python code.
    const nb::dict own;
    if (PyDict_Update(own.ptr(), arrays.ptr()) < 0) throw nb::python_error();
    owners_.reserve(own.size());
    for (const auto [key, value] : own) {
      std::string name = name_from(key);
      Array array = model_input(value, name, owners_.emplace_back());
      inputs_.emplace(std::move(name), std::move(array));
    }
  }

  const std::vector<std::string>& outputs() const { return options_.outputs; }

  /// `method` is `Model::run` or one like it.
  auto make(const OwningModel& self, auto method) const {
    return without_gil([&] { return (self.model().*method)(inputs_, options_); });
  }

 private:
  static std::vector<std::string> output_names_from(nb::handle outputs) {
    if (outputs.is_none()) return {};
    if (std::string name; nb::try_cast(outputs, name)) return {name};
    std::vector<std::string> names;
    if (!nb::try_cast(outputs, names)) {
      refuse(
          nb::str("`outputs` must be a name or a list of names, got {!r}").format(outputs).c_str());
    }
    if (names.empty()) refuse("`outputs` needs at least one name, or None for all");
    return names;
  }

  static std::string name_from(nb::handle key) {
    std::string name;
    if (nb::try_cast(key, name)) return name;
    refuse(nb::str("the name of an input must be a str, got {!r}").format(key).c_str());
  }

  std::vector<nb::object> owners_;
  Arrays inputs_;
  CallOptions options_;
};

nb::dict call(const OwningModel& self, const Call& arguments) {
  Arrays results = arguments.make(self, &Model::run);
  nb::dict arrays;
  const auto move_out = [&](const std::string& name, const nb::str& key) {
    if (auto node = results.extract(name)) arrays[key] = model_output(std::move(node.mapped()));
  };
  if (!arguments.outputs().empty()) {
    for (const std::string& name : arguments.outputs()) move_out(name, decoded(name));
  } else {
    const nb::str* key = self.output_names().data();
    for (const ModelPort& port : self.model().signature().outputs) move_out(port.name, *key++);
  }
  return arrays;
}

std::vector<PlanWithPorts> plans(const OwningModel& self, const Call& arguments) {
  const nb::dict kernels =
      self.runtime.is_none() ? nb::dict() : nb::cast<const RuntimeOnDevice&>(self.runtime).kernels;
  std::vector<PlanWithPorts> list;
  for (const Plan& each : arguments.make(self, &Model::plans)) {
    list.emplace_back(each, std::nullopt, kernels);
  }
  return list;
}

PlanWithPorts only_plan(const OwningModel& self, const Call& arguments) {
  const std::vector<PlanWithPorts> list = plans(self, arguments);
  if (list.size() == 1) return list.front();
  refuse("this call runs " + text_of(list.size()) + " plans, so use `plans` or `profile`");
}

Profile profile(const OwningModel& self, const Call& arguments) {
  return arguments.make(self, &Model::profile);
}

std::vector<Tensor> tensors_in(nb::handle result) {
  std::vector<Tensor> tensors;
  if (nb::isinstance<Tensor>(result)) return {nb::cast<Tensor>(result)};
  if (nb::try_cast(result, tensors)) return tensors;
  refuse(nb::str("a tracer must return a Tensor or a sequence of them, got {!r}")
             .format(result)
             .c_str());
}

void create(OwningModel* self, const std::vector<ModelPort>& inputs,
            const std::vector<ModelPort>& outputs, const Callable<Outputs(TraceHandle)>& tracer,
            const RuntimeOnDevice* runtime, const nb::kwargs& options) {
  const Tracer borrowed = borrowed_tracer(tracer);
  const auto make = [&](const ModelOptions& settings) {
    return Model({inputs, outputs}, borrowed, settings);
  };
  new (self) OwningModel(make, runtime, options, tracer);
}

State* new_state(const OwningModel& self, const std::optional<decltype(StateOptions::pairs)>& pairs,
                 std::optional<Type> type) {
  StateOptions options = {.type = type};
  if (pairs) options.pairs = *pairs;
  return new State(self.model().new_state(options));
}

std::vector<ModelPort> required_inputs(const OwningModel& self) {
  std::vector<ModelPort> ports = self.model().signature().inputs;
  std::erase_if(ports, std::mem_fn(&ModelPort::has_default));
  return ports;
}

nb::typed<nb::dict, nb::str, nb::str> metadata_of(const OwningModel& self) {
  nb::dict entries;
  for (const auto& [key, value] : self.model().signature().metadata) {
    entries[decoded(key)] = decoded(value);
  }
  return entries;
}

nb::object dims_of(const ModelPort& port) {
  if (!port.dims) return nb::none();
  nb::list dims;
  for (const Dimension& each : *port.dims) {
    const auto* const name = std::get_if<std::string>(&each);
    dims.append(name ? decoded(*name) : nb::cast(std::get<std::int64_t>(each)));
  }
  return nb::tuple(dims);
}

nb::tuple fields_of(const ModelPort& port) {
  return nb::make_tuple(decoded(port.name), port.type, dims_of(port));
}

void bind_port(nb::module_& module) {
  nb::class_<ModelPort>(module, "ModelPort", "An input or an output, as a model declares it.")
      .def(nb::init<std::string, Type, std::optional<std::vector<Dimension>>>(), "name"_a, "type"_a,
           "dims"_a = nb::none(),
           "A dimension that each call chooses is a name. Without `dims` even the rank is open.")
      .def_prop_ro("name", [](const ModelPort& self) { return decoded(self.name); })
      .def_ro("type", &ModelPort::type)
      .def_prop_ro(
          "dtype", [](const ModelPort& self) { return nb::borrow(numpy_dtype(self.type)); },
          nb::sig("def dtype(self) -> numpy.dtype[typing.Any]"))
      .def_prop_ro("dims", &dims_of, nb::sig("def dims(self) -> tuple[int | str, ...] | None"))
      .def("__eq__",
           [](const ModelPort& self, nb::handle other) {
             return nb::isinstance<ModelPort>(other) &&
                    fields_of(self).equal(fields_of(nb::cast<const ModelPort&>(other)));
           })
      .def("__hash__", [](const ModelPort& self) { return nb::hash(fields_of(self)); })
      .def("__reduce__",
           [](const ModelPort& self) { return reduction(nb::type<ModelPort>(), *fields_of(self)); })
      .def("__repr__", [](const ModelPort& self) {
        return nb::str("<ModelPort {!r} {} {}>")
            .format(decoded(self.name), name_of(self.type), dims_of(self));
      });
}

void bind_call(nb::class_<OwningModel>& model, const char* name, auto function,
               const std::string& result, const char* doc) {
  const std::string signature = "def " + std::string(name) +
                                "(self, inputs: collections.abc.Mapping[str, object], outputs: "
                                "str | collections.abc.Sequence[str] | None = None, *, "
                                "state: State | None = None, last_position: bool = False) -> " +
                                result;
  const auto with_arguments = [function](const OwningModel& self, nb::handle inputs,
                                         nb::handle outputs, State* state, bool last_position) {
    return function(self, Call(inputs, outputs, state, last_position));
  };
  model.def(name, with_arguments, "inputs"_a.none(), "outputs"_a.none() = nb::none(), nb::kw_only(),
            "state"_a.none() = nb::none(), "last_position"_a = false, nb::sig(signature.c_str()),
            doc);
}

}  // namespace

Tracer borrowed_tracer(nb::handle function) {
  return [function](Trace& trace) {
    const HeldGil held;
    const TraceHandle::Scope scope(trace);
    try {
      return tensors_in(function(TraceHandle::current()));
    } catch (const nb::python_error&) {
      interruption = std::current_exception();
      refuse("the tracer raised an exception");
    }
  };
}

void bind_model(nb::module_& module) {
  bind_port(module);
  bind_state(module);
  nb::class_<OwningModel> model(
      module, "Model",
      "A network at any size, which makes plans as it meets sizes. It may be called from many\n"
      "threads at once, and in a forked child.",
      model_slots(), nb::is_weak_referenceable());
  model
      .def(
          "__init__", &create, "inputs"_a, "outputs"_a, "tracer"_a, "runtime"_a = nb::none(),
          "plan_options"_a,
          nb::sig("def __init__(self, inputs: collections.abc.Sequence[ModelPort], outputs: "
                  "collections.abc.Sequence[ModelPort], tracer: collections.abc.Callable[[Trace], "
                  "Tensor | collections.abc.Sequence[Tensor]], runtime: Runtime | None = None, "
                  "**plan_options: typing.Any) -> None"),

          "`tracer` builds the graph from a Trace, and returns the outputs in order. It is called\n"
          "for the first inputs, and again for any that fail a guard.\n\n"
          "By default all models share one runtime. The options are those of `Runtime.plan`.")
      .def_prop_ro("inputs", &required_inputs,
                   "Those that have a default are not listed, but may be given.")
      .def_prop_ro("outputs",
                   [](const OwningModel& self) { return self.model().signature().outputs; })
      .def_prop_ro("metadata", &metadata_of)
      .def("new_state", &new_state, "pairs"_a = nb::none(), nb::kw_only(), "type"_a = nb::none(),
           "An empty State. `pairs` maps each input that it supplies to the output that gives its\n"
           "next value, by default each past to its present. `type` may narrow the caches to f16\n"
           "or bf16.");
  bind_call(model, "__call__", &call, arrays_annotation,
            "Returns new row-major arrays by name. Only `outputs` are computed, by default all.\n\n"
            "A `state` supplies some inputs and takes their outputs. With `last_position`, each\n"
            "output of rank 3 keeps only the end of its axis 1.");
  bind_call(model, "plans", &plans, "list[Plan]",
            "Makes the call, and returns the plans that it ran. There is one, unless a size or a\n"
            "branch depends on what the model computes.");
  bind_call(model, "plan", &only_plan, "Plan", "`plans`, for a call that has just one.");
  bind_call(model, "profile", &profile, "Profile", "Makes the call, and times each step.");
}

}  // namespace bindings
