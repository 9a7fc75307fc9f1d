// Looks over a file before anything is inlined. Each function is visited once, so one that would
// unfold into billions of nodes is refused at no cost.
#include <fmt/ranges.h>

#include <set>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/operator.hpp"
#include "frontends/onnx/program.hpp"

namespace keirin::detail::onnx {
namespace {

constexpr int oldest_opset = 7;

/// Of a graph, once its functions are inlined.
struct Extent {
  std::int64_t nodes = 0;
  std::int64_t references = 0;
  int depth = 0;

  void add(const Extent& inner) {
    nodes += inner.nodes;
    references += inner.references;
    depth = std::max(depth, inner.depth);
    if (nodes > max_nodes) fail("the model has more than {} nodes once inlined", max_nodes);
    if (references > max_references) {
      fail("the model has more than {} operands, results and attributes once inlined",
           max_references);
    }
  }
};

class Surveyor {
 public:
  explicit Surveyor(const File& file) : file_(file) {}

  Extent visit(const FileGraph& graph, int depth) {
    check_depth(depth);
    Extent extent = {.references = std::ssize(graph.inputs) + std::ssize(graph.outputs) +
                                   std::ssize(graph.initializers)};
    written_nodes_ += std::ssize(graph.nodes);
    for (const FileNode& node : graph.nodes) {
      extent.add(
          {1, std::ssize(node.inputs) + std::ssize(node.outputs) + std::ssize(node.attributes)});
      const auto function = file_.functions.find({node.kind(), node.overload});
      if (function != file_.functions.end()) {
        extent.add(visit_function(function->second, depth + 1));
        check_no_graphs(node.attributes);
        continue;
      }
      check_operator(node);
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph) extent.add(visit(*attribute.graph, depth + 1));
      }
    }
    check_depth(depth + extent.depth);
    ++extent.depth;
    return extent;
  }

  std::int64_t written_nodes() const { return written_nodes_; }
  const std::set<std::string>& unsupported() const { return unsupported_; }

 private:
  static void check_depth(int depth) {
    if (depth > max_nesting) fail("graphs and functions are nested more than {} deep", max_nesting);
  }

  static void check_no_graphs(const std::vector<Attribute>& attributes) {
    for (const Attribute& attribute : attributes) {
      if (attribute.graph) refuse("a graph as a function's attribute");
    }
  }

  Extent visit_function(const FileFunction& function, int depth) {
    if (!extents_.contains(&function)) {
      check_no_graphs(function.defaults);
      Extent extent = visit(function.body, depth);
      extent.add({.references = std::ssize(function.defaults)});
      extents_[&function] = extent;
    }
    return extents_[&function];
  }

  void check_operator(const FileNode& node) {
    const std::string kind = node.kind();
    const Operator* op = kind.starts_with(' ') ? nullptr : operator_named(kind);
    if (op == nullptr) {
      unsupported_.insert(kind);
      return;
    }
    for (const Attribute& attribute : node.attributes) {
      if (std::ranges::count(attributes_of(*op), attribute.name) > 0) continue;
      unsupported_.insert(fmt::format("{} with attribute {}", kind, attribute.name));
    }
  }

  const File& file_;
  std::map<const FileFunction*, Extent> extents_;
  std::int64_t written_nodes_ = 0;
  std::set<std::string> unsupported_;
};

}  // namespace

void survey(const File& file) {
  if (file.graph.outputs.empty()) fail("the model has no outputs");
  Surveyor surveyor(file);
  const std::int64_t nodes = surveyor.visit(file.graph, 0).nodes;
  if (nodes > max_inlining * surveyor.written_nodes()) {
    fail("inlining would make {} nodes of {}, which is more than {} of each", nodes,
         surveyor.written_nodes(), max_inlining);
  }
  if (surveyor.unsupported().empty()) return;
  std::string message =
      fmt::format("unsupported operators: {}", fmt::join(surveyor.unsupported(), ", "));
  // Older models load too, unless an operator that they use has since been dropped or redefined.
  if (file.opset < oldest_opset) {
    message +=
        fmt::format("; convert the model from opset {} to {} or later", file.opset, oldest_opset);
  }
  Error(ErrorCode::unsupported, message).raise();
}

}  // namespace keirin::detail::onnx
