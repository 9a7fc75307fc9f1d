// The files that a model is read from.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

namespace keirin::detail::onnx {

/// A regular file, open for reading.
class OpenFile {
 public:
  explicit OpenFile(std::filesystem::path path);

  std::size_t size() const { return size_; }
  void read(std::size_t offset, void* destination, std::size_t bytes) const;
  std::shared_ptr<const char> map() const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  std::shared_ptr<void> closer_;
  std::size_t size_ = 0;
};

/// A model's protobuf, and the folder of its external data.
///
/// A file is mapped so that it can be decoded in place, but its weights are read and not copied
/// from the mapping. Their pages are then never mapped in, so they count once towards the peak of
/// memory.
class Source {
 public:
  explicit Source(const std::filesystem::path& path);
  explicit Source(std::string_view bytes) : bytes_(bytes) {}

  std::string_view bytes() const { return bytes_; }
  /// Copies what is, as a rule, a part of `bytes()`.
  void copy(std::string_view part, void* destination) const;
  /// It stays open until the next call.
  const OpenFile& external(const std::string& location);
  /// The model's own first.
  const std::vector<std::string>& paths() const { return paths_; }

 private:
  std::filesystem::path resolved(const std::string& location) const;

  std::vector<std::string> paths_;
  std::unique_ptr<OpenFile> file_;
  std::shared_ptr<const char> mapping_;
  std::string_view bytes_;
  std::string external_location_;
  std::unique_ptr<OpenFile> external_;
};

}  // namespace keirin::detail::onnx
