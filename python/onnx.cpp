// What keirin/onnx/ builds on.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <keirin/onnx.hpp>
#include <keirin/samples.hpp>

#include "python/model.hpp"
#include "python/numpy.hpp"
#include "python/runtime.hpp"

namespace bindings {
namespace {

struct OnnxModel : OwningModel {
  using OwningModel::OwningModel;
};

using Source = std::variant<nb::bytes, std::filesystem::path>;

void create(OnnxModel* self, const Source& source, const RuntimeOnDevice* runtime,
            const nb::typed<nb::dict, nb::str, nb::object>& options) {
  const auto* const path = std::get_if<std::filesystem::path>(&source);
  std::span<const std::byte> bytes;
  if (const auto* const given = std::get_if<nb::bytes>(&source)) {
    bytes = {static_cast<const std::byte*>(given->data()), given->size()};
  }
  const auto make = [&](const ModelOptions& settings) {
    return path ? onnx::load(*path, settings) : onnx::parse(bytes, settings);
  };
  new (self) OnnxModel(make, runtime, nb::borrow<nb::dict>(options.attr("copy")()));
}

std::vector<std::filesystem::path> files_of(const OnnxModel& self) {
  const std::vector<std::string>& files = self.model().signature().files;
  return {files.begin(), files.end()};
}

nb::dict samples(const std::vector<ModelPort>& ports,
                 const std::map<std::string, std::vector<std::int64_t>>& given) {
  std::map<std::string, Dims> sizes;
  for (const auto& [name, dims] : given) sizes[name] = Dims(dims);
  Arrays inputs = sample_inputs(ports, sizes);
  nb::dict arrays;
  for (const ModelPort& port : ports) {
    if (auto node = inputs.extract(port.name)) {
      arrays[decoded(port.name)] = model_output(std::move(node.mapped()));
    }
  }
  return arrays;
}

}  // namespace

void bind_onnx(nb::module_& module) {
  const std::string signature =
      "def sample_inputs(ports: collections.abc.Sequence[ModelPort], sizes: "
      "collections.abc.Mapping[str, collections.abc.Sequence[int]] = {}) -> " +
      arrays_annotation;
  module.def("sample_inputs", &samples, "ports"_a, "sizes"_a = nb::dict(),
             nb::sig(signature.c_str()),
             "Random but valid inputs, to try a model on. `sizes` has one size for a dimension's\n"
             "name, or a whole shape for an input's.");
  nb::class_<OnnxModel, OwningModel>(module, "OnnxModel", "The base of `keirin.onnx.Model`.",
                                     model_slots())
      .def("__init__", &create, "source"_a, "runtime"_a.none(), "plan_options"_a)
      .def_prop_ro("files", &files_of, "Those that it was read from.")
      .def_static("operators", &onnx::operators, "Those that `load` takes.");
}

}  // namespace bindings
