// Graph, Trace and Constant.
#include <cstring>

#include "python/array.hpp"
#include "python/gil.hpp"

namespace bindings {
namespace {

/// Python's Constant, which knows what its bytes stand for.
struct TypedConstant {
  Constant data;
  TensorSpec spec;
};

bool runs_backwards(const TensorSpec& spec) {
  return std::ranges::any_of(spec.strides, [](std::int64_t stride) { return stride < 0; });
}

TypedConstant gathered(const Borrowed& array) {
  const TensorSpec& spec = array.spec;
  const std::int64_t size = bits_of(spec.type) / 8;
  const auto* const source = static_cast<const std::byte*>(array.memory.data());
  const auto write = [&](void* to) {
    for (std::int64_t position = 0; position < spec.elements(); ++position) {
      std::memcpy(static_cast<std::byte*>(to) + position * size,
                  source + spec.offset_of(position) * size, size);
    }
  };
  return {Constant::make(spec.elements() * size, write),
          {spec.type, spec.dims, row_major.strides_for(spec.dims)}};
}

/// Keeps the array's strides, unless it has gaps or runs backwards.
TypedConstant copied(const Borrowed& array) {
  const TensorSpec& spec = array.spec;
  if (runs_backwards(spec) || spec.bytes() > array.memory.nbytes()) return gathered(array);
  return {Constant::copy(array.memory.data(), spec.bytes()), spec};
}

TypedConstant borrowed(const Borrowed& array, const std::string& subject) {
  const void* const data = array.memory.data();
  if (runs_backwards(array.spec)) {
    refuse(subject + " cannot borrow negative strides, got " + to_string(array.spec.strides));
  }
  if (reinterpret_cast<std::uintptr_t>(data) % array.memory.itemsize() != 0) {
    refuse(subject + " cannot borrow an array whose elements are not aligned");
  }
  return {Constant::borrow(data, array.spec.bytes(), std::make_shared<Borrowed>(array)),
          array.spec};
}

TypedConstant constant_from(nb::handle object, bool copy, const std::string& subject) {
  Borrowed array = array_from(object, subject);
  check_place(array, std::nullopt, subject);
  TensorSpec& spec = array.spec;
  if (spec.elements() == 0 || spec.has_layout(row_major)) {
    spec.strides = row_major.strides_for(spec.dims);
  }
  return copy ? copied(array) : borrowed(array, subject);
}

TypedConstant packed_constant(nb::handle bytes, Type type, const Dims& dims, bool copy) {
  const std::string subject = "Constant.packed: the data";
  const TensorSpec spec{type, dims, row_major.strides_for(dims)};
  check_fits(array_from(bytes, subject), spec, subject);
  return {constant_from(bytes, copy, subject).data, spec};
}

Tensor add_constant(Graph& self, const std::string& name, const TypedConstant& constant) {
  const TensorSpec& spec = constant.spec;
  const Layout layout = spec.has_layout(row_major) ? row_major : strided(spec.strides);
  return self.constant(name, spec.type, spec.dims, constant.data, layout);
}

Graph& graph_of(Graph& self) { return self; }
Graph& graph_of(const TraceHandle& self) { return self.get().graph(); }

/// What a Graph and a Trace both can add.
template <class Self>
void bind_additions(nb::class_<Self>& type) {
  type.def(
          "constant",
          [](Self& self, const std::string& name, const TypedConstant& constant) {
            return add_constant(graph_of(self), name, constant);
          },
          "name"_a, "data"_a, "Adds a constant.")
      .def(
          "constant",
          [](Self& self, const std::string& name, nb::handle array) {
            const TypedConstant copy = constant_from(array, true, "constant \"" + name + '"');
            return add_constant(graph_of(self), name, copy);
          },
          "name"_a, "data"_a, "Adds a copy of an array as a constant.")
      .def(
          "gradients",
          [](Self& self, const std::vector<Graph::Seed>& seeds,
             const std::vector<Tensor>& tensors) {
            return graph_of(self).gradients(seeds, tensors);
          },
          "seeds"_a, "tensors"_a,
          "Adds the gradient of the seeds with respect to each of `tensors`, and returns those.");
}

/// For a member of Trace that reads a tensor, which may take planning and so the library's locks.
template <auto Member>
auto read_tensor(const TraceHandle& self, const Tensor& tensor) {
  const Trace& trace = self.get();
  return without_gil([&] { return (trace.*Member)(tensor); });
}

void bind_trace(nb::module_& module) {
  nb::class_<TraceHandle> trace(
      module, "Trace", "A Model's graph while its tracer builds it. Afterwards any use raises.");
  bind_additions(trace);
  trace
      .def_prop_ro(
          "inputs",
          [](const TraceHandle& self) {
            return std::vector(self.get().inputs().begin(), self.get().inputs().end());
          },
          "In the order in which the model declares them.")
      .def(
          "tensor_of",
          [](const TraceHandle& self, const std::vector<PythonSize>& sizes) {
            return self.get().tensor_of(from_python(sizes));
          },
          "sizes"_a, "An s64 vector that holds these sizes.")
      .def("sizes_in", &read_tensor<&Trace::sizes_in>, "tensor"_a,
           "The elements of a small tensor of integers, in row-major order.\n\n"
           "It may be computed from constants, `tensor_of` and small inputs. Each new value of\n"
           "such an input then gets a plan.")
      .def("numbers_in", &read_tensor<&Trace::numbers_in>, "tensor"_a,
           "`sizes_in` for any type, but each new value gets another graph.")
      .def("constant_in", &read_tensor<&Trace::constant_in>, "tensor"_a,
           "The value of a tensor of one element, if that is the same in every call.");
}

void bind_constant(nb::module_& module) {
  nb::class_<TypedConstant>(module, "Constant",
                            "Immutable data. Graphs that share one share its packed forms too.")
      .def(
          "__init__",
          [](TypedConstant* self, nb::handle array, bool copy) {
            new (self) TypedConstant(constant_from(array, copy, "Constant: the data"));
          },
          "array"_a, "copy"_a = true,
          "Without `copy` the array is borrowed, and must not change while anything uses it.")
      .def_static("packed", &packed_constant, "array"_a, "type"_a, "dims"_a, "copy"_a = true,
                  "Of s4 or u4, from a row of u8 that holds two elements a byte, low half first.")
      .def_prop_ro("type", [](const TypedConstant& self) { return self.spec.type; })
      .def_prop_ro("dims", [](const TypedConstant& self) { return self.spec.dims; })
      .def_prop_ro(
          "strides", [](const TypedConstant& self) { return self.spec.strides; }, "In elements.");
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_constant(module);
  nb::class_<Graph::Seed>(module, "Seed", "A tensor of which to take gradients.")
      .def(nb::init<Tensor, OptionalTensor>(), "of"_a, "gradient"_a = nb::none(),
           "`gradient` flows into it. By default it is all ones, as for a loss.");
  nb::class_<Graph> graph(module, "Graph", "Tensors and the operations between them.");
  graph.def(nb::init<>())
      .def(
          "input",
          [](Graph& self, const std::string& name, Type type, const Dims& dims,
             const Layout& layout, int alignment) {
            return self.input(name, type, dims, layout, {.alignment = alignment});
          },
          "name"_a, "type"_a, "dims"_a, "layout"_a.sig("row_major") = row_major, nb::kw_only(),
          "alignment"_a = 0, "Adds an input. `alignment` is a promise, in bytes, that runs check.")
      .def(
          "output",
          [](Graph& self, const std::string& name, const Tensor& value,
             const std::optional<Layout>& layout, int alignment, const OptionalTensor& alias) {
            return self.output(name, value, layout, {.alignment = alignment, .alias = alias});
          },
          "name"_a, "value"_a, "layout"_a = nb::none(), nb::kw_only(), "alignment"_a = 0,
          "alias"_a = nb::none(),
          "Makes `value` an output, and returns the tensor to bind its array to.\n\n"
          "Without a layout it is channels-last if it is an image computed from channels-last\n"
          "inputs, else row-major. `alias` is an input that may be bound to the same array.");
  bind_additions(graph);
  bind_trace(module);
}

}  // namespace bindings
