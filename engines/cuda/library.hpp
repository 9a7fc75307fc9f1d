// A vendor's library, opened at run time so that the plugin loads without it.
#pragma once

#include <string>

/// The function of this name in a `Library`, with the type that the vendor's header declares. It
/// is looked up once.
#define KEIRIN_IMPORT(library, function)                                                          \
  [] {                                                                                            \
    static const auto found = reinterpret_cast<decltype(&(function))>((library).find(#function)); \
    return found;                                                                                 \
  }()

namespace keirin::cuda_plugin {

/// It is never closed.
class Library {
 public:
  /// Opens the file that the environment's `variable` names, or else `file`.
  Library(std::string name, const std::string& file, const char* variable);

  void* find(const char* symbol) const;

 private:
  std::string name_;
  void* handle_;
};

}  // namespace keirin::cuda_plugin
