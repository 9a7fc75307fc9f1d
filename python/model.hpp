#pragma once

#include "python/callback.hpp"

namespace bindings {

struct RuntimeOnDevice;

/// Python's Model, which owns all that the library's borrows.
class OwningModel {
 public:
  // They come first, to outlive the model.
  const nb::object tracer;   ///< Null if it was loaded.
  const nb::object runtime;  ///< None for the default one.
  const nb::dict options;    ///< The keywords of `Runtime.plan`.

  /// `make` is called without the GIL.
  OwningModel(const std::function<Model(const ModelOptions&)>& make,
              const RuntimeOnDevice* its_runtime, nb::dict keywords, nb::object its_tracer = {});
  OwningModel(const OwningModel&) = delete;
  OwningModel& operator=(const OwningModel&) = delete;
  ~OwningModel();

  const Model& model() const { return *model_; }
  /// The name of each output, ready to be a key.
  const std::vector<nb::str>& output_names() const { return output_names_; }

 private:
  std::optional<Model> model_;
  std::vector<nb::str> output_names_;
};

/// Whatever the function raises reaches the caller as it is, with its traceback.
Tracer borrowed_tracer(nb::handle function);

void bind_state(nb::module_& module);

/// For the binding of the class, and of each that derives from it.
inline nb::type_slots model_slots() {
  return collectable<OwningModel, &OwningModel::tracer, &OwningModel::runtime,
                     &OwningModel::options>();
}

/// How the stubs spell what a model gives.
inline const std::string arrays_annotation = "dict[str, numpy.typing.NDArray[typing.Any]]";

}  // namespace bindings
