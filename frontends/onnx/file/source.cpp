#include "frontends/onnx/file/source.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "frontends/onnx/errors.hpp"

namespace keirin::detail::onnx {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_read(const fs::path& path) {
  if (errno == ENOMEM) throw std::bad_alloc();
  fail("cannot read \"{}\": {}", path.string(), std::generic_category().message(errno));
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const auto [rest, unmatched] = std::ranges::mismatch(path, folder);
  return !folder.empty() && unmatched == folder.end() && rest != path.end();
}

}  // namespace

OpenFile::OpenFile(fs::path path) : path_(std::move(path)) {
  // Opening a pipe would otherwise wait for a writer.
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_to_read(path_);
  descriptor_ = descriptor;
  closer_ = {nullptr, [descriptor](void*) { close(descriptor); }};
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) fail_to_read(path_);
  if (!S_ISREG(status.st_mode)) fail("\"{}\" is not a file", path_.string());
  size_ = status.st_size;
}

void OpenFile::read(std::size_t offset, void* destination, std::size_t bytes) const {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(destination) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_read(path_);
    if (count == 0) fail("\"{}\" shrank while it was read", path_.string());
    done += count;
  }
}

std::shared_ptr<const char> OpenFile::map() const {
  if (size_ == 0) return {};
  void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) fail_to_read(path_);
  return {static_cast<char*>(start), [size = size_](char* data) { munmap(data, size); }};
}

Source::Source(const fs::path& path)
    : paths_{path.string()},
      file_(std::make_unique<OpenFile>(path)),
      mapping_(file_->map()),
      bytes_(mapping_.get(), file_->size()) {}

void Source::copy(std::string_view part, void* destination) const {
  constexpr std::size_t page = 4096;
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(part.data()) -
                             reinterpret_cast<std::uintptr_t>(bytes_.data());
  if (file_ && part.size() > page && offset < bytes_.size()) {
    file_->read(offset, destination, part.size());
  } else {
    std::ranges::copy(part, static_cast<char*>(destination));
  }
}

const OpenFile& Source::external(const std::string& location) {
  if (!external_ || location != external_location_) {
    const fs::path path = resolved(location);
    external_ = std::make_unique<OpenFile>(path);
    external_location_ = location;
    if (std::ranges::find(paths_, path.string()) == paths_.end()) paths_.push_back(path.string());
  }
  return *external_;
}

fs::path Source::resolved(const std::string& location) const {
  if (!file_) fail("its data is external, so load the model by its path");
  std::error_code error;  // A path that cannot be resolved comes back empty, and so is refused.
  const fs::path model = fs::absolute(paths_.front(), error);
  const fs::path folder = fs::canonical(model.parent_path(), error);
  fs::path path = fs::weakly_canonical(folder / location, error);
  // In a download cache, the model and its data are both links into one other folder.
  const bool is_inside =
      is_within(path, folder) || is_within(path, fs::canonical(model, error).parent_path());
  if (!is_inside || fs::path(location).is_absolute() || location.find('\0') != std::string::npos) {
    fail("its data \"{}\" is not within the model's folder", location.c_str());
  }
  // What follows a missing folder is only tidied, so it may still be a link.
  if (!fs::is_regular_file(path, error) || fs::canonical(path, error) != path) {
    fail("its data \"{}\" is missing, or not a file", path.string());
  }
  return path;
}

}  // namespace keirin::detail::onnx
