#pragma once

#include "python/bindings.hpp"

namespace bindings {

/// Python's Engine. If it is written in Python, `engine` lacks what `build` and `needs` stand for.
struct OwningEngine {
  Engine engine;
  nb::object build = {};
  nb::object needs = {};  ///< A dict from names to conditions.
};

/// The engine for one runtime, which must keep `self` alive. Each kernel that it builds has its
/// callable in the dict `kernels` for as long as it lives, so that must outlive them all.
Engine engine_for_runtime(const OwningEngine& self, nb::handle kernels);

/// The other way round. An engine whose Python object is gone comes back unable to build.
OwningEngine engine_behind(const Engine& engine);

}  // namespace bindings
