// Takes the importer's place in a cross build that has no protobuf library for its target.
#include <keirin/onnx.hpp>

namespace keirin {

Model onnx::load(const std::filesystem::path& /*path*/, const ModelOptions& options) {
  return parse({}, options);
}

Model onnx::parse(std::span<const std::byte> /*bytes*/, const ModelOptions& /*options*/) {
  Error(ErrorCode::unsupported,
        "this build of Keirin cannot read ONNX models: protobuf's upb was not found for its target")
      .raise();
}

std::vector<std::string> onnx::operators() { return {}; }

}  // namespace keirin
