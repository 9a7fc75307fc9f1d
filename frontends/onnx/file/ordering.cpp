// A topological sort that keeps the file's order where it can.
#include <queue>
#include <set>
#include <unordered_map>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/file/file.hpp"

namespace keirin::detail::onnx {
namespace {

/// With what its graphs take from outside.
std::vector<std::string_view> names_read_by(const FileNode& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    names.insert(names.end(), attribute.graph->outer_names.begin(),
                 attribute.graph->outer_names.end());
  }
  return names;
}

/// A node that is left waiting may only follow a cycle, so walk back from it until one repeats.
int node_in_cycle(const std::vector<std::vector<int>>& readers, const std::vector<int>& waiting) {
  std::vector<int> awaited(waiting.size());
  int node = 0;
  for (int maker = 0; maker < std::ssize(waiting); ++maker) {
    if (waiting[maker] == 0) continue;
    node = maker;
    for (const int reader : readers[maker]) awaited[reader] = maker;
  }
  for (std::size_t step = 0; step < waiting.size(); ++step) node = awaited[node];
  return node;
}

}  // namespace

void put_in_order(FileGraph& graph) {
  constexpr int given = -1;
  const int count = static_cast<int>(graph.nodes.size());
  std::unordered_map<std::string_view, int> makers;
  for (int node = 0; node < count; ++node) {
    for (const std::string& name : graph.nodes[node].outputs) makers.emplace(name, node);
  }
  makers[""] = given;
  for (const ModelPort& input : graph.inputs) makers[input.name] = given;
  for (const auto& weight : graph.initializers) makers[weight->name] = given;

  std::set<std::string_view> outer;
  for (const ModelPort& output : graph.outputs) {
    if (!makers.contains(output.name)) outer.insert(output.name);
  }
  std::vector<std::vector<int>> readers(count);
  std::vector<int> waiting(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int node = 0; node < count; ++node) {
    for (const std::string_view name : names_read_by(graph.nodes[node])) {
      const auto maker = makers.find(name);
      if (maker == makers.end()) {
        outer.insert(name);
      } else if (maker->second != given) {
        readers[maker->second].push_back(node);
        ++waiting[node];
      }
    }
    if (waiting[node] == 0) ready.push(node);
  }
  graph.outer_names.assign(outer.begin(), outer.end());

  std::vector<FileNode> sorted;
  sorted.reserve(count);
  while (!ready.empty()) {
    const int node = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[node]));
    for (const int reader : readers[node]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (std::ssize(sorted) < count) {
    fail("{} depends on its own result", graph.nodes[node_in_cycle(readers, waiting)].label());
  }
  graph.nodes = std::move(sorted);
}

}  // namespace keirin::detail::onnx
