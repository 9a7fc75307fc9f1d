// The importer's entry points. A model goes through these forms:
//
//   File        What the protobuf says (file/).
//   Program     Numbered values, and nodes that are bound to their operators (link.cpp).
//   Executable  For one choice of inputs and outputs: stages, and the nodes between them (run/).
//
// A stage calls the operators (operators/) to build its graph when it first meets its inputs.
#include <keirin/onnx.hpp>

#include "frontends/onnx/operator.hpp"
#include "frontends/onnx/run/routine.hpp"

namespace keirin {
namespace detail::onnx {
namespace {

Model model_of(const std::function<File()>& read, const ModelOptions& options) try {
  const std::shared_ptr<const Program> program = link(read());
  return {program->signature, compiler_of(program, options)};
} catch (const std::bad_alloc&) {
  Error(ErrorCode::out_of_memory, "out of memory while loading the model").raise();
}

}  // namespace
}  // namespace detail::onnx

Model onnx::load(const std::filesystem::path& path, const ModelOptions& options) {
  return detail::onnx::model_of([&] { return detail::onnx::read_file(path); }, options);
}

Model onnx::parse(std::span<const std::byte> bytes, const ModelOptions& options) {
  const std::string_view data(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return detail::onnx::model_of([&] { return detail::onnx::read_bytes(data); }, options);
}

std::vector<std::string> onnx::operators() { return detail::onnx::operator_kinds(); }

}  // namespace keirin
