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
  Plugin("cuda").entry_point<Open>(symbol)(argument, device);
  return device;
}

}  // namespace

Plugin::Plugin(std::string name)
    : name_(std::move(name)),
      library_(dlopen(path_of_plugin(name_).c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (library_ == nullptr) {
    fail(ErrorCode::plugin, "cannot load plugin \"{}\": {}", name_, dlerror());
  }
  const int interface = entry_point<int()>("keirin_plugin_interface")();
  if (interface != plugin_interface_version) {
    fail(ErrorCode::plugin, "plugin \"{}\" was built for interface version {}, but this is {}",
         name_, interface, plugin_interface_version);
  }
}

void* Plugin::address_of(const char* symbol) const {
  void* const address = dlsym(library_, symbol);
  if (address == nullptr) {
    fail(ErrorCode::plugin, "\"{}\" is not a Keirin plugin: it has no {}", name_, symbol);
  }
  return address;
}

}  // namespace detail

std::shared_ptr<Device> cuda(int index) { return detail::open_gpu("keirin_cuda", index); }

std::shared_ptr<Device> cuda_profile(const std::string& profile) {
  return detail::open_gpu("keirin_cuda_profile", profile);
}

}  // namespace keirin
