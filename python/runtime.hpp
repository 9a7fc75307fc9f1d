#pragma once

#include "python/bindings.hpp"

namespace bindings {

/// Python's Device. It knows which GPU it is, since arrays must be on that one.
struct NumberedDevice {
  std::shared_ptr<Device> device;
  std::optional<int> gpu = {};
};

/// Python's Runtime.
struct RuntimeOnDevice {
  // What the runtime borrows. They come first, to outlive it.
  nb::object log;
  nb::list engines;
  nb::dict kernels;  ///< Shared with its plans.

  Runtime runtime;
  NumberedDevice device;

  /// What makes its like in another process, with `log` and `engines`.
  struct Recipe {
    bool has_default_device;
    std::size_t cache_bytes;
    std::optional<std::string> store;
    std::vector<std::string> shipped_stores;
    bool has_plugins = false;
  } recipe;
};

}  // namespace bindings
