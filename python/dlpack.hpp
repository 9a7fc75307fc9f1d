// What nanobind does not ask of a DLPack producer: its own memory and no copy, and a stream.
#pragma once

#include "python/bindings.hpp"

namespace bindings {

/// What to give nanobind so that writes reach `object`: a capsule, or the object itself if it has
/// no versioned one to give. Nothing, if all that it gives is a copy.
std::optional<nb::object> export_in_place(nb::handle object);

/// For an array on a GPU, a capsule of its own memory. Its producer makes this CUDA stream wait for
/// the work that it has queued. Any other object comes back as it is.
nb::object export_to_stream(nb::handle object, std::uintptr_t stream);

}  // namespace bindings
