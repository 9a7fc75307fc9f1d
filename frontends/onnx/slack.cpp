// Finds whether a decoder's caches may be longer than their contents.
//
// GroupQueryAttention writes each sequence's new keys at a position that it is told, and reads no
// further. So its cache may have any length, provided that nothing else sees it. How long the
// contents are is the operand `total_sequence_length`, which exporters take from the mask's shape.
#include "frontends/onnx/operator.hpp"
#include "frontends/onnx/program.hpp"

namespace keirin::detail::onnx {
namespace {

constexpr std::string_view attention_kind = "com.microsoft.GroupQueryAttention";
/// Exporters take a few nodes to get from a mask to its length or its sum.
constexpr int longest_chain = 8;

std::string_view operand_name(const Node& node, std::size_t position) {
  return parameter_at(*node.op, position).name;
}

int operand_of(const Node& node, std::string_view name) {
  for (std::size_t position = 0; position < node.inputs.size(); ++position) {
    if (operand_name(node, position) == name) return node.inputs[position];
  }
  return omitted;
}

/// Whether its result has the elements of its first operand.
bool passes_on(const Node& node) {
  return is_among(node.op->kind, {"Cast", "Reshape", "Squeeze", "Unsqueeze"});
}

/// Whether the attribute is absent or holds just one of these numbers.
bool is_absent_or(const Node& node, std::string_view name, std::initializer_list<int> numbers) {
  const Attribute* attribute = node.attribute(name);
  return attribute == nullptr ||
         (attribute->integers.size() == 1 && std::ranges::count(numbers, attribute->integers[0]));
}

class SlackFinder {
 public:
  explicit SlackFinder(const Program& program)
      : program_(program), readers_(program.values.size()) {
    note_readers(program.main);
  }

  std::optional<Slack> find() const {
    Slack slack = {.caches = {}, .mask = {}, .mask_takes_zeros = true};
    int mask = omitted;
    for (const Node* node : attentions_) {
      const int own = mask_of_length(operand_of(*node, "total_sequence_length"));
      if (own == omitted || (mask != omitted && own != mask) ||
          !add_cache(slack, *node, "past_key", 1) || !add_cache(slack, *node, "past_value", 2)) {
        return std::nullopt;
      }
      mask = own;
      // What these mean depends on the mask's own length.
      slack.mask_takes_zeros &= operand_of(*node, "positions") == omitted &&
                                operand_of(*node, "attention_bias") == omitted;
    }
    if (mask == omitted) return std::nullopt;
    slack.mask = input_port(mask)->name;
    slack.mask_takes_zeros &= ignores_zeros(mask);
    return slack;
  }

 private:
  struct Reader {
    const Node* node;  ///< Null for an output of a block.
    std::size_t position;
  };

  void note_readers(const Block& block) {
    for (const Node& node : block.nodes) {
      if (node.op->kind == attention_kind) attentions_.push_back(&node);
      for (std::size_t position = 0; position < node.inputs.size(); ++position) {
        if (node.inputs[position] != omitted) {
          readers_[node.inputs[position]].push_back({&node, position});
        }
      }
      for (const Block& inner : node.blocks) note_readers(inner);
    }
    for (const int output : block.outputs) readers_[output].push_back({nullptr, 0});
  }

  /// Null unless the value is an input that every call gives.
  const ModelPort* input_port(int value) const {
    const auto found = std::ranges::find(program_.main.inputs, value);
    if (found == program_.main.inputs.end() || program_.values[value].weight) return nullptr;
    return &program_.signature.inputs[found - program_.main.inputs.begin()];
  }

  bool add_cache(Slack& slack, const Node& node, std::string_view operand,
                 std::size_t result) const {
    const int past = operand_of(node, operand);
    const int present = result < node.outputs.size() ? node.outputs[result] : omitted;
    const ModelPort* port = input_port(past);
    const auto output = std::ranges::find(program_.main.outputs, present);
    if (port == nullptr || !port->open_axes().contains(2) || port->dims.value().size() != 4 ||
        readers_[past].size() != 1 || output == program_.main.outputs.end() ||
        readers_[present].size() != 1) {
      return false;
    }
    slack.caches[port->name] =
        program_.signature.outputs[output - program_.main.outputs.begin()].name;
    return true;
  }

  /// Whether a node's second operand is a constant that picks the second of two axes.
  bool picks_positions(const Node& node) const {
    const int value = node.inputs.size() > 1 ? node.inputs[1] : omitted;
    const Weight* weight = value == omitted ? nullptr : program_.values[value].weight.get();
    if (weight == nullptr || weight->dims.product() != 1 ||
        std::ranges::count(program_.main.inputs, value) > 0) {
      return false;
    }
    return std::abs(read_element(weight->type, weight->data.data(), 0)) == 1;
  }

  /// The input [batch, positions] of whose positions this value is the number, if any.
  int mask_of_length(int value) const {
    const auto producer = [&](int it) {
      return it == omitted ? nullptr : program_.values[it].producer;
    };
    const Node* node = producer(value);
    for (int depth = 0; node != nullptr && passes_on(*node) && depth < longest_chain; ++depth) {
      node = producer(node->inputs[0]);
    }
    const bool is_picked = node != nullptr && node->op->kind == "Gather" && picks_positions(*node);
    if (is_picked) node = producer(node->inputs[0]);
    if (node == nullptr || node->op->kind != "Shape" || !is_absent_or(*node, "end", {2})) {
      return omitted;
    }
    const bool is_positions =
        is_picked ? is_absent_or(*node, "start", {0})
                  : node->attribute("start") != nullptr && is_absent_or(*node, "start", {1, -1});
    const ModelPort* port = input_port(node->inputs[0]);
    const bool is_mask =
        port != nullptr && port->dims && port->dims->size() == 2 && port->open_axes().contains(1);
    return is_positions && is_mask ? node->inputs[0] : omitted;
  }

  /// Whether the value, and all that is made of it, serves only as attention's total length.
  bool only_bounds_attention(int value, int depth) const {
    return depth > 0 && std::ranges::all_of(readers_[value], [&](const Reader& reader) {
             const auto& [node, position] = reader;
             if (node == nullptr) return false;
             if (node->op->kind == attention_kind) {
               return operand_name(*node, position) == "total_sequence_length";
             }
             return position == 0 && (passes_on(*node) || node->op->kind == "Gather") &&
                    only_bounds_attention(node->outputs[0], depth - 1);
           });
  }

  /// Whether zeros after the mask's positions change nothing but the caches' length.
  bool ignores_zeros(int mask, int depth = longest_chain) const {
    return depth > 0 && std::ranges::all_of(readers_[mask], [&](const Reader& reader) {
             const auto& [node, position] = reader;
             if (node == nullptr || position != 0) return false;
             if (node->op->kind == "Cast") return ignores_zeros(node->outputs[0], depth - 1);
             if (node->op->kind == "Shape")
               return only_bounds_attention(node->outputs[0], longest_chain);
             return node->op->kind == "ReduceSum" && picks_positions(*node);
           });
  }

  const Program& program_;
  std::vector<std::vector<Reader>> readers_;  ///< For each value.
  std::vector<const Node*> attentions_;
};

}  // namespace

std::optional<Slack> find_slack(const Program& program) { return SlackFinder(program).find(); }

}  // namespace keirin::detail::onnx
