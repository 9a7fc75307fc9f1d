#include "cli/report/output_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace keirin::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const std::string& path, int error) {
  throw std::system_error(error, std::generic_category(), "cannot write " + path);
}

/// 0, or the error's number.
int write_to(const fs::path& path, std::string_view text) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  return file ? 0 : errno;
}

/// The regular file, behind any links, that a new one is to replace. Empty for a device or a pipe.
fs::path replaceable(const std::string& path) {
  std::error_code none;
  if (fs::is_regular_file(path, none)) return fs::canonical(path, none);
  return fs::exists(fs::symlink_status(path, none)) ? "" : path;
}

fs::path draft_of(const fs::path& file) { return fmt::format("{}.{}~", file.string(), getpid()); }

}  // namespace

void require_writable(const std::string& path) {
  std::error_code none;
  if (fs::is_directory(path, none)) fail_to_write(path, EISDIR);
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) fail_to_write(path, errno);
  const fs::path file = replaceable(path);
  if (file.empty()) return;
  const int error = write_to(draft_of(file), "\n");
  fs::remove(draft_of(file), none);
  if (error != 0) fail_to_write(path, error);
}

void write_whole_file(const std::string& path, std::string_view text) {
  const fs::path file = replaceable(path);
  const fs::path draft = file.empty() ? fs::path(path) : draft_of(file);
  int error = write_to(draft, text);
  if (!file.empty()) {
    std::error_code none;
    if (fs::exists(file, none)) fs::permissions(draft, fs::status(file, none).permissions(), none);
    if (error == 0 && std::rename(draft.c_str(), file.c_str()) != 0) error = errno;
    fs::remove(draft, none);
  }
  if (error != 0) fail_to_write(path, error);
}

}  // namespace keirin::cli
