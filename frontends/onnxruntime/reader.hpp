// Reads the host's graphs into the importer's `File`, as file/reader.cpp does a protobuf.
#pragma once

#include "frontends/onnx/file/file.hpp"
#include "frontends/onnxruntime/host.hpp"

namespace keirin::detail::onnxruntime {

using Values = std::vector<const OrtValueInfo*>;

/// Empty for a value that is left out.
std::string name_of(const OrtValueInfo* value);
/// With null, or a value without a name, for each that is left out.
Values operands_of(const OrtNode* node);
/// These two list no value that is left out. A node also reads what its graphs do.
Values values_read_by(const OrtNode* node);
Values values_written_by(const OrtNode* node);
/// With "com.microsoft." or the like before the type, unless the operator is ONNX's own.
std::string kind_of(const OrtNode* node);
std::vector<const OrtNode*> nodes_of(const OrtGraph* graph);
/// Each with the name of the attribute that holds it.
std::vector<std::pair<std::string, const OrtGraph*>> graphs_in(const OrtNode* node);
/// Whether some provider has claimed it.
bool is_taken(const OrtNode* node);
bool is_constant(const OrtValueInfo* value);

/// None for a sequence. It throws for any other type that Keirin lacks. A size that the host has
/// not inferred is a name.
std::optional<ModelPort> port_of(const OrtValueInfo* value);

/// Its files' weights lie in the host's memory, which they keep alive, until `take_weights`.
class Reader {
 public:
  /// A model of these nodes of the graph. The constants among its inputs become initializers.
  onnx::File file_of(const OrtGraph* graph, std::span<const OrtNode* const> nodes,
                     const Values& inputs, const Values& outputs);
  /// Copies the weights of the files so far, which must not have been traced yet. Once the host has
  /// let go of its own, each is freed as it is copied, so that the model is never in memory twice.
  void take_weights();

 private:
  onnx::FileGraph graph_of(std::span<const OrtNode* const> nodes, const Values& inputs,
                           const Values& outputs);
  onnx::FileNode node_of(const OrtNode* node);
  std::shared_ptr<const onnx::Weight> weight_of(const OrtValueInfo* constant);

  std::map<std::pair<std::string, const void*>, std::shared_ptr<onnx::Weight>> weights_;
};

}  // namespace keirin::detail::onnxruntime
