// Asking a DLPack producer for its own memory. nanobind takes a copy just as gladly.
#pragma once

#include "python/bindings.hpp"

namespace bindings {

/// What to give nanobind so that writes reach `object`: a capsule, or the object itself if it has
/// no versioned one to give. Nothing, if all that it gives is a copy.
std::optional<nb::object> export_in_place(nb::handle object);

}  // namespace bindings
