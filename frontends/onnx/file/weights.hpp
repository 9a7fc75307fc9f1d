// Reads tensors into Constants, which are their only copy.
#pragma once

#include "frontends/onnx/file/file.hpp"
#include "frontends/onnx/file/source.hpp"

namespace keirin::detail::onnx {

class WeightReader {
 public:
  explicit WeightReader(Source& source) : source_(source) {}

  std::shared_ptr<const Weight> dense(std::string_view tensor_message);
  std::shared_ptr<const Weight> sparse(std::string_view sparse_tensor_message);

 private:
  Source& source_;
  std::int64_t densified_bytes_ = 0;
};

/// Of a row-major array.
std::shared_ptr<const Weight> copy_of(std::string name, const Array& array);

/// The keys and values of a list of `StringStringEntryProto`.
std::map<std::string, std::string> entries_in(std::span<const std::string_view> messages);

}  // namespace keirin::detail::onnx
