#include "src/rewrite/rewriter.hpp"

#include "src/core/key.hpp"
#include "src/graph/queries.hpp"
#include "src/rewrite/rewrite.hpp"

namespace keirin::detail {
namespace {

/// Equal for scalar constants, and for tensors of sizes, that hold the same. Empty for any other.
std::string key_of_values(const TensorData& tensor) {
  std::string key;
  if (!is_scalar(tensor) && tensor.kind != TensorKind::sizes) return key;
  append_bytes(key, tensor.kind, tensor.type, tensor.dims.size());
  for (const Size size : tensor.dims) append_key(key, size);
  for (const Size size : tensor.sizes) append_key(key, size);
  if (tensor.constant) {
    key.append(static_cast<const char*>(tensor.constant->data()), (bits_of(tensor.type) + 7) / 8);
  }
  return key;
}

}  // namespace

Rewriter::Rewriter(const GraphData& graph)
    : symbols_(graph.symbols),
      tensors_(graph.tensors),
      facts_(tensors_.size()),
      storage_(graph.nodes.begin(), graph.nodes.end(), &arena_) {
  nodes_.reserve(storage_.size());
  for (Node& node : storage_) nodes_.push_back(&node);
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    const TensorData& tensor = tensors_[index];
    facts_[index].constant = tensor.kind == TensorKind::constant;
    if (is_scalar(tensor)) {
      facts_[index].scalar = read_element(tensor.type, tensor.constant->data(), 0);
    }
    if (tensor.kind == TensorKind::output) count_readers(tensor.source, 1);
  }
  // A model's layers each make their own numbers, and from them the same masks and positions. Other
  // graphs keep theirs apart, so that one blueprint serves them whatever the values.
  if (!symbols_) return;
  std::unordered_map<std::string, int> first_with_key;
  for (int index = 0; index < std::ssize(tensors_); ++index) {
    const std::string key = key_of_values(tensors_[index]);
    if (!key.empty()) replace(index, first_with_key.try_emplace(key, index).first->second);
  }
}

void Rewriter::sweep(std::span<const Rule> rules, Twins twins) {
  const auto is_of_concern = [&](const Node* node) {
    return std::ranges::any_of(rules, [&](const Rule& rule) { return rule.concerns(*node); });
  };
  if (std::ranges::none_of(nodes_, is_of_concern)) return;
  rules_ = rules;
  twins_ = twins;
  const auto follow = [&](int& tensor) {
    if (facts_[tensor].replacement >= 0) tensor = facts_[tensor].replacement;
  };
  for (Node* const next : std::exchange(nodes_, {})) {
    Node& node = *next;
    if (!is_read(node)) {
      for (const Edge& edge : node.outputs) tensors_[edge.tensor].producer = -1;
      continue;
    }
    for (Edge& edge : node.inputs) follow(edge.tensor);
    const int result = node.outputs[0].tensor;
    replace(result, append(node));
  }
  for (TensorData& tensor : tensors_) {
    if (tensor.kind == TensorKind::output) follow(tensor.source);
  }
  result_by_key_.clear();
}

GraphData Rewriter::finish() && {
  GraphData graph{std::move(tensors_), {}, {}, {}, symbols_};
  graph.nodes.reserve(nodes_.size());
  for (Node* const node : nodes_) graph.nodes.push_back(std::move(*node));
  return graph;
}

bool Rewriter::has_read_side_output(const Node& node) const {
  return std::any_of(node.outputs.begin() + 1, node.outputs.end(),
                     [&](Edge edge) { return facts_[edge.tensor].readers > 0; });
}

bool Rewriter::is_read(const Node& node) const {
  return facts_[node.outputs[0].tensor].readers > 0 || has_read_side_output(node);
}

Term Rewriter::add(const NodeKind& kind, std::vector<Edge> inputs, Type type, const Shape& dims) {
  const auto result = static_cast<int>(tensors_.size());
  tensors_.push_back({.type = type, .dims = dims});
  facts_.emplace_back();
  storage_.push_back({kind, std::move(inputs), {{Role::result, result}}});
  return {*this, append(storage_.back())};
}

int Rewriter::append(Node& node) {
  nodes_.push_back(&node);
  const int result = node.outputs[0].tensor;
  const bool constant =
      is_foldable(node.kind, tensors_[result].dims) &&
      std::ranges::all_of(node.inputs, [&](Edge edge) { return facts_[edge.tensor].constant; });
  for (const Edge& edge : node.outputs) {
    tensors_[edge.tensor].producer = static_cast<int>(nodes_.size()) - 1;
    facts_[edge.tensor].constant = constant;
  }
  facts_[result].node = &node;
  if (is_view(node.kind)) facts_[result].scalar = facts_[node.inputs[0].tensor].scalar;
  if (has_read_side_output(node)) return result;

  const Term term(*this, result);
  for (const Rule& rule : rules_) {
    if (const Term better = rule.concerns(node) ? apply(rule, term) : Term())
      return better.tensor();
  }
  return twins_ == Twins::shared ? first_identical(node) : result;
}

Term Rewriter::apply(const Rule& rule, Term term) {
  const std::size_t guards = symbols_ ? symbols_->guards() : 0;
  const Term better = rule.apply(term);
  if (better && better.type() == term.type() && better.shape() == term.shape()) return better;
  if (symbols_) symbols_->keep_guards(guards);
  return {};
}

int Rewriter::first_identical(const Node& node) {
  const int result = node.outputs[0].tensor;
  key_.clear();
  append_key(key_, node, tensors_[result]);
  return result_by_key_.try_emplace(std::pmr::string(key_, &arena_), result).first->second;
}

void Rewriter::replace(int tensor, int replacement) {
  if (replacement == tensor) return;
  const int readers = facts_[tensor].readers;
  count_readers(replacement, readers);
  count_readers(tensor, -readers);
  facts_[tensor].replacement = replacement;
}

void Rewriter::count_readers(int tensor, int change) {
  for (std::vector<int> pending;; pending.pop_back()) {
    const int producer = tensors_[tensor].producer;
    const bool was_read = producer >= 0 && is_read(*nodes_[producer]);
    facts_[tensor].readers += change;
    if (producer >= 0 && was_read != is_read(*nodes_[producer])) {
      for (const Edge& edge : nodes_[producer]->inputs) pending.push_back(edge.tensor);
    }
    if (pending.empty()) return;
    tensor = pending.back();
    change = change > 0 ? 1 : -1;
  }
}

}  // namespace keirin::detail
