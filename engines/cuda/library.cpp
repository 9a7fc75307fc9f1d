#include "engines/cuda/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <keirin/error.hpp>

namespace keirin::cuda_plugin {

Library::Library(std::string name, const std::string& file, const char* variable)
    : name_(std::move(name)) {
  const char* const chosen = std::getenv(variable);
  handle_ = dlopen(chosen != nullptr && *chosen != '\0' ? chosen : file.c_str(), RTLD_NOW);
  if (handle_ != nullptr) return;
  throw Error(ErrorCode::device, fmt::format("cuda: {} is missing: {}. {} can name its file.",
                                             name_, dlerror(), variable));
}

void* Library::find(const char* symbol) const {
  if (void* const address = dlsym(handle_, symbol)) return address;
  throw Error(ErrorCode::device,
              fmt::format("cuda: the file opened as {} has no {}", name_, symbol));
}

}  // namespace keirin::cuda_plugin
