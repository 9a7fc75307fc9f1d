// Loading ONNX models. docs/onnx.md lists the operators and the limits.
#pragma once

#include <filesystem>
#include <keirin/model.hpp>

namespace KEIRIN_API keirin {
namespace onnx {

/// Reads the file and its external data, which must lie within its folder. The model needs neither
/// afterwards. One error lists all the operators that are not supported.
Model load(const std::filesystem::path& path, const ModelOptions& options = {});
/// The same for a file's bytes, which may not refer to external data.
Model parse(std::span<const std::byte> bytes, const ModelOptions& options = {});

/// The operators that `load` takes, in order. Those of another domain than ONNX's own are written
/// as "com.microsoft.MatMulNBits".
std::vector<std::string> operators();

}  // namespace onnx
}  // namespace keirin
