#include "cli/report/output_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace keirin::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const std::string& path, int error) {
  throw std::system_error(error, std::generic_category(), "cannot write " + path);
}

/// Takes the room on the disk, or leaves the file as it was.
void reserve(const std::string& path, std::size_t bytes) {
  std::error_code missing;
  const std::uintmax_t size = fs::file_size(path, missing);
  const int file = open(path.c_str(), O_WRONLY | O_CREAT, 0666);
  if (file < 0) fail_to_write(path, errno);
  const int error = posix_fallocate(file, 0, static_cast<off_t>(bytes));
  close(file);
  if (error == 0) return;
  if (missing) {
    fs::remove(path);
  } else {
    fs::resize_file(path, size);
  }
  fail_to_write(path, error);
}

}  // namespace

void require_writable(const std::string& path) {
  std::error_code none;
  if (fs::is_directory(path, none)) fail_to_write(path, EISDIR);
  if (access(path.c_str(), W_OK) == 0) return;
  if (errno != ENOENT || access(fs::absolute(path).parent_path().c_str(), W_OK) != 0) {
    fail_to_write(path, errno);
  }
}

bool is_stream(const std::string& path) {
  std::error_code none;
  return fs::is_other(path, none) || path.starts_with("/dev/std") || path.starts_with("/dev/fd/");
}

void write_whole_file(const std::string& path, std::string_view text) {
  const bool appends = is_stream(path);
  if (!appends) reserve(path, text.size());
  std::ofstream file(path, std::ios::binary | (appends ? std::ios::app : std::ios::in));
  file << text;
  file.close();
  if (!file) fail_to_write(path, errno);
  if (!appends) fs::resize_file(path, text.size());
}

}  // namespace keirin::cli
