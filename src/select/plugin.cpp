#include "src/select/plugin.hpp"

#include <dlfcn.h>

#include <keirin/engine.hpp>

#include "src/core/fail.hpp"

namespace keirin {
namespace detail {
namespace {

/// The plugins that come with the library lie beside it.
std::string path_of_plugin(const std::string& name) {
  if (name.find_first_of("/.") != std::string::npos) {
    return name.find('/') == std::string::npos ? "./" + name : name;
  }
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&path_of_plugin), &library);
  const std::string_view own_path = library.dli_fname;
  return fmt::format("{}libkeirin_{}.so", own_path.substr(0, own_path.rfind('/') + 1), name);
}

template <class Argument>
std::shared_ptr<Device> open_gpu(const char* symbol, const Argument& argument) {
  std::shared_ptr<Device> device;
  using Open = void(const Argument&, std::shared_ptr<Device>&);
  reinterpret_cast<Open*>(entry_point_of("cuda", symbol))(argument, device);
  return device;
}

}  // namespace

void* entry_point_of(const std::string& name, const char* symbol) {
  void* const library = dlopen(path_of_plugin(name).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorCode::plugin, "cannot load plugin \"{}\": {}", name, dlerror());
  const auto address_of = [&](const char* wanted) {
    if (void* const address = dlsym(library, wanted)) return address;
    fail(ErrorCode::plugin, "\"{}\" is not a Keirin plugin: it has no {}", name, wanted);
  };
  const int interface = reinterpret_cast<int (*)()>(address_of("keirin_plugin_interface"))();
  if (interface != plugin_interface_version) {
    fail(ErrorCode::plugin, "plugin \"{}\" was built for interface version {}, but this is {}",
         name, interface, plugin_interface_version);
  }
  return address_of(symbol);
}

}  // namespace detail

std::shared_ptr<Device> cuda(int index) { return detail::open_gpu("keirin_cuda", index); }

std::shared_ptr<Device> cuda_profile(const std::string& profile) {
  return detail::open_gpu("keirin_cuda_profile", profile);
}

}  // namespace keirin
