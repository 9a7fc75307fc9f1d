// A model with its functions inlined and its values numbered, and each node bound to its operator.
#pragma once

#include "frontends/onnx/file/file.hpp"

namespace keirin::detail::onnx {

struct Operator;
struct Node;

inline constexpr int omitted = -1;  ///< In place of the number of an operand or a result.

/// A graph. It may read the values of the blocks around it.
struct Block {
  std::vector<int> inputs = {};
  std::vector<Node> nodes;
  std::vector<int> outputs = {};
  const FileGraph* declared = nullptr;
  std::vector<std::optional<Type>> output_types = {};  ///< As declared, or else as inferred.
};

struct Node {
  const Operator* op = nullptr;
  const FileNode* origin = nullptr;
  int opset = 0;
  /// Counts through all blocks: a node comes before those within it, and they before the next.
  int position = 0;
  std::vector<int> inputs = {};
  std::vector<int> outputs = {};  ///< The last is not omitted.
  std::vector<std::pair<std::string_view, const Attribute*>> attributes = {};
  std::vector<Block> blocks = {};  ///< In the order of the operator's attributes.
  /// A result is later rounded to an integer, so that its last bit matters.
  bool is_rounded = false;

  const Attribute* attribute(std::string_view name) const;
  /// Without a fallback, an attribute is required. A list that is absent is empty.
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  std::span<const std::int64_t> integers(std::string_view name) const;
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  std::string_view word(std::string_view name, std::optional<std::string_view> fallback = {}) const;
};

struct ValueInfo {
  std::string_view name;
  std::shared_ptr<const Weight> weight = {};  ///< For an input of the model, its default.
  const Node* producer = nullptr;
  /// For a sequence: the value that began it, before any insertions and erasures.
  int first_list = omitted;

  bool is_list() const { return first_list != omitted; }
};

struct Program {
  File file = {};
  Signature signature = {};
  std::vector<ValueInfo> values = {};
  Block main = {};
  int node_count = 0;
};

/// One error lists all the operators that are not supported. Another, a model that is too large.
void survey(const File& file);
std::shared_ptr<const Program> link(File file);
/// Notes what operators must know of their surroundings.
void annotate(Program& program);
/// Fills in each block's `output_types`.
void infer_types(Program& program);
/// For the signature, whose ports it needs.
std::optional<Slack> find_slack(const Program& program);
bool casts_to_integers(const Node& node);

inline bool is_among(std::string_view kind, std::initializer_list<std::string_view> kinds) {
  return std::ranges::find(kinds, kind) != kinds.end();
}

}  // namespace keirin::detail::onnx
