// What an ONNX file says, as plain values that need nothing of the file. Values go by their names.
#pragma once

#include <filesystem>
#include <keirin/model.hpp>
#include <set>

namespace keirin::detail::onnx {

struct Weight {
  std::string name;
  Type type;
  Dims dims;
  Constant data;
  std::optional<Constant> element = {};  ///< If there are several elements, and all equal this one.
};

struct FileGraph;

/// A single value is a list of one.
struct Attribute {
  std::string name = {};
  std::string reference = {};  ///< In a function: the attribute of the call that it stands for.
  std::vector<std::int64_t> integers = {};
  std::vector<double> numbers = {};
  std::vector<std::string> words = {};
  std::shared_ptr<const Weight> weight = {};
  std::shared_ptr<const FileGraph> graph = {};
};

struct FileNode {
  std::string name = {};
  std::string domain = {};  ///< Empty for ONNX's own.
  std::string type = {};
  std::string overload = {};
  std::vector<std::string> inputs = {};  ///< An omitted one is empty.
  std::vector<std::string> outputs = {};
  std::vector<Attribute> attributes = {};

  std::string kind() const { return domain.empty() ? type : domain + "." + type; }
  std::string label() const;  ///< For messages: node "name" (type).
};

/// Only the inputs of a main graph are sure to have a declared type.
struct FileGraph {
  std::vector<ModelPort> inputs = {};
  std::vector<ModelPort> outputs = {};
  std::vector<std::shared_ptr<const Weight>> initializers = {};
  std::vector<FileNode> nodes = {};           ///< Each after those whose results it reads.
  std::vector<std::string> outer_names = {};  ///< What it reads but does not define.
  std::set<std::string> untyped = {};         ///< The outputs whose type the file does not tell.
};

struct FileFunction {
  FileGraph body = {};
  std::vector<Attribute> defaults = {};
  int opset = 0;  ///< 0 if it imports none.
};

struct File {
  FileGraph graph = {};
  int opset = 1;
  /// By their kind, as of a node that calls them, and their overload.
  std::map<std::pair<std::string, std::string>, FileFunction> functions = {};
  std::map<std::string, std::string> metadata = {};
  std::vector<std::string> paths = {};  ///< Its own, and those of its external data.
};

File read_file(const std::filesystem::path& path);
File read_bytes(std::string_view bytes);

/// As `FileNode::domain` has it.
std::string domain_named(std::string_view name);
/// For one of `TensorProto`'s codes. It throws if Keirin lacks the type.
Type type_with_code(std::int64_t code);

/// Sorts the nodes and fills in `outer_names`. ONNX demands that order of a file, but ONNX Runtime
/// does not, and its converter to float16 ignores it.
void put_in_order(FileGraph& graph);

}  // namespace keirin::detail::onnx
