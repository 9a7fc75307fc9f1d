// The host runs a group as one node, so no path may leave a group and come back into it. Keirin and
// the host therefore take turns, even and odd. Each node gets the earliest turn of its own side
// that is not before any of its operands', and a group is all the nodes of one even turn:
//
//   Conv (0) -> StringSplit (1) -> Cast (1) -> Add (2)
//        \-> Relu (0) --------------------------/
//
// Quantised layers and weights would be torn apart that way, so some nodes instead share the turn
// of their neighbours, whichever side those are on.
#include "frontends/onnxruntime/groups.hpp"

#include <cmath>
#include <set>

#include "frontends/onnxruntime/reader.hpp"

namespace keirin::detail::onnxruntime {
namespace {

// What a group's multiply-adds must reach for its gain to pay for a call, and for changing the
// layout of each element that enters or leaves it (Zen 3).
constexpr double work_for_a_call = 0x1p20;
constexpr double work_for_an_element = 24;

bool is_product(std::string_view kind) {
  return std::ranges::any_of(
      std::array{"Conv", "MatMul", "Gemm", "Einsum", "Attention", "LSTM", "GRU", "RNN"},
      [&](const char* part) { return kind.find(part) != std::string_view::npos; });
}

/// What a size is taken for if the host has not inferred it, unless it is the batch.
constexpr double open_size = 32;

/// None for a scalar, or if the host has not even inferred the rank.
std::optional<double> elements_of(const OrtValueInfo* value) {
  const std::optional port = port_of(value);
  if (!port || !port->dims) return std::nullopt;
  double elements = 1;
  for (const Dimension& size : *port->dims) {
    const double guess = &size == &port->dims->front() ? 1 : open_size;
    elements *= size.index() == 0 ? static_cast<double>(std::get<std::int64_t>(size)) : guess;
  }
  return elements;
}

/// The three tensors of a matmul have MK, KN and MN elements, so the root of their product counts
/// its multiply-adds. For a convolution, that is too few by the window's side.
double work_of(const OrtNode* node) {
  double work = 0;
  for (const auto& [name, graph] : graphs_in(node)) {
    for (const OrtNode* inner : nodes_of(graph)) work += work_of(inner);
  }
  if (!is_product(kind_of(node))) return work;
  const Values operands = values_read_by(node);
  double w = 0;
  for (const OrtValueInfo* operand : std::span(operands).subspan(1)) {
    w = std::max(w, elements_of(operand).value_or(0));
  }
  const std::optional x = elements_of(operands[0]);
  const std::optional y = elements_of(values_written_by(node).at(0));
  const double guess = x.value_or(y.value_or(open_size * std::sqrt(w)));
  // Reading a weight from memory takes as long as a few multiply-adds.
  return std::max(4 * w, std::sqrt(x.value_or(guess) * w * y.value_or(guess)));
}

class Grouping {
 public:
  explicit Grouping(std::span<GraphNode> nodes) : nodes_(nodes), turns_(nodes.size()) {
    for (int node = 0; node < std::ssize(nodes); ++node) {
      for (const OrtValueInfo* value : values_read_by(nodes[node].node)) {
        edges_.try_emplace(name_of(value), Edge{value}).first->second.readers.push_back(node);
      }
      for (const OrtValueInfo* value : values_written_by(nodes[node].node)) {
        edges_.emplace(name_of(value), Edge{value, node});
      }
    }
    sources_.resize(nodes.size());
    readers_.resize(nodes.size());
    reads_input_.resize(nodes.size());
    for (const auto& [name, edge] : edges_) {
      for (const int reader : edge.readers) {
        if (edge.writer < 0) {
          reads_input_[reader] = reads_input_[reader] || !is_constant(edge.value);
          continue;
        }
        sources_[reader].push_back(edge.writer);
        readers_[edge.writer].push_back(reader);
      }
    }
    for (std::size_t node = 0; node < nodes.size(); ++node) {
      for (const int source : sources_[node]) {
        reads_input_[node] = reads_input_[node] || reads_input_[source];
      }
    }
  }

  std::vector<Group> groups(GroupRules rules) {
    do {
      take_turns(rules.claims_all);
    } while (leave_sequences_that_cross() || (!rules.passes_outer_values && leave_inner_readers()));
    std::map<int, Group> by_turn;
    for (std::size_t node = 0; node < nodes_.size(); ++node) {
      if (turns_[node] % 2 == 0) by_turn[turns_[node]].push_back(nodes_[node].node);
    }
    std::map<int, double> crossing;
    std::set<int> giving;
    for (const auto& [name, edge] : edges_) {
      for (const int turn : groups_crossed_by(edge)) {
        crossing[turn] += elements_of(edge.value).value_or(0);
        if (edge.writer >= 0) giving.insert(turns_[edge.writer]);
      }
    }
    std::erase_if(by_turn, [&](const auto& entry) {
      const auto& [turn, group] = entry;
      double work = 0;
      for (const OrtNode* node : group) work += work_of(node);
      if (!giving.contains(turn)) return true;
      return !rules.claims_all && group.size() < nodes_.size() &&
             work < work_for_a_call + work_for_an_element * crossing[turn];
    });
    for (std::size_t node = 0; node < nodes_.size(); ++node) {
      if (nodes_[node].objection || by_turn.contains(turns_[node])) continue;
      nodes_[node].objection = turns_[node] % 2 == 0 ? "its group is too small to pay"
                                                     : "it belongs with a node that is left";
    }
    std::vector<Group> all;
    all.reserve(by_turn.size());
    for (auto& [turn, group] : by_turn) all.push_back(std::move(group));
    return all;
  }

 private:
  struct Edge {
    const OrtValueInfo* value;
    int writer = -1;
    std::vector<int> readers = {};
  };

  void take_turns(bool claims_all) {
    for (std::size_t node = 0; node < nodes_.size(); ++node) {
      int& turn = turns_[node] = 0;
      for (const int source : sources_[node]) turn = std::max(turn, turns_[source]);
      const bool goes_with_source =
          !claims_all && kind_of(nodes_[node].node).ends_with("QuantizeLinear");
      if (nodes_[node].objection ? turn % 2 == 0 : turn % 2 == 1 && !goes_with_source) ++turn;
    }
    for (int node = static_cast<int>(nodes_.size()) - 1; node >= 0; --node) {
      const bool goes_with_reader =
          !reads_input_[node] || kind_of(nodes_[node].node).ends_with("DequantizeLinear");
      if (!goes_with_reader || nodes_[node].objection || readers_[node].empty()) continue;
      turns_[node] =
          turns_[std::ranges::min(readers_[node], {}, [&](int it) { return turns_[it]; })];
    }
  }

  /// The turns of those that the value enters or leaves.
  std::set<int> groups_crossed_by(const Edge& edge) const {
    if (is_constant(edge.value)) return {};
    constexpr int outside = -1;
    std::set<int> turns = {edge.writer < 0 ? outside : turns_[edge.writer]};
    if (ask(api().ValueInfo_IsGraphOutput, edge.value)) turns.insert(outside);
    for (const int reader : edge.readers) turns.insert(turns_[reader]);
    if (turns.size() == 1) return {};
    std::erase_if(turns, [](int turn) { return turn % 2 != 0; });
    return turns;
  }

  /// A group takes and gives only tensors. Returns whether that took any node out of one.
  bool leave_sequences_that_cross() {
    bool has_left_one = false;
    for (const auto& [name, edge] : edges_) {
      if (groups_crossed_by(edge).empty() || port_of(edge.value)) continue;
      std::vector<int> ends = edge.readers;
      if (edge.writer >= 0) ends.push_back(edge.writer);
      for (const int node : ends) {
        if (nodes_[node].objection) continue;
        nodes_[node].objection = "its sequence would cross a group's boundary";
        has_left_one = true;
      }
    }
    return has_left_one;
  }

  /// Likewise for the nodes whose graphs read a value that their group has no other way to.
  bool leave_inner_readers() {
    bool has_left_one = false;
    for (const auto& [name, edge] : edges_) {
      std::set<int> with_it = {edge.writer < 0 ? -1 : turns_[edge.writer]};
      for (const int node : edge.readers) {
        if (std::ranges::count(operands_of(nodes_[node].node), name, name_of) > 0)
          with_it.insert(turns_[node]);
      }
      for (const int node : edge.readers) {
        if (turns_[node] % 2 != 0 || with_it.contains(turns_[node]) || is_constant(edge.value))
          continue;
        nodes_[node].objection = "this release would not pass it what its graphs read";
        has_left_one = true;
      }
    }
    return has_left_one;
  }

  std::span<GraphNode> nodes_;
  std::map<std::string, Edge> edges_;
  std::vector<std::vector<int>> sources_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> reads_input_;  // Directly or not. Otherwise it computes a constant.
  std::vector<int> turns_;
};

}  // namespace

std::vector<Group> form_groups(std::span<GraphNode> nodes, GroupRules rules) {
  return Grouping(nodes).groups(rules);
}

}  // namespace keirin::detail::onnxruntime
