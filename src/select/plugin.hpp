// Opening a plugin, whether it brings engines or a device.
#pragma once

#include <string>

namespace keirin::detail {

/// A shared library that has passed the version check. It is never closed, since its kernels may
/// outlive any runtime.
class Plugin {
 public:
  /// `name` is a path, or the name of a plugin that came with the library.
  explicit Plugin(std::string name);

  template <class Signature>
  Signature* entry_point(const char* symbol) const {
    return reinterpret_cast<Signature*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  std::string name_;
  void* library_;
};

}  // namespace keirin::detail
