// Infers the types of outputs that a file leaves open. Tracing finds every type, but too late for a
// model's signature, and never in the body of a loop that has no iterations.
#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/program.hpp"

namespace keirin::detail::onnx {
namespace {

using KnownType = std::optional<Type>;

/// What an attribute says of the first result.
KnownType requested_type(const Node& node) {
  for (const std::string_view name : {"to", "dtype", "output_dtype", "output_datatype"}) {
    if (const std::int64_t code = node.integer(name, 0); code != 0) return type_with_code(code);
  }
  const Attribute* value = node.attribute("value");
  return value != nullptr && value->weight ? KnownType(value->weight->type) : std::nullopt;
}

class Inference {
 public:
  explicit Inference(const Program& program) {
    for (const ValueInfo& value : program.values)
      types_.push_back(value.weight ? KnownType(value.weight->type) : std::nullopt);
    for (std::size_t index = 0; index < program.main.inputs.size(); ++index)
      types_[program.main.inputs[index]] = program.file.graph.inputs[index].type;
  }

  void visit(Block& block) {
    for (Node& node : block.nodes) {
      for (Block& inner : node.blocks) visit_within(node, inner);
      for (std::size_t result = 0; result < node.outputs.size(); ++result) {
        if (node.outputs[result] != omitted) types_[node.outputs[result]] = type_of(node, result);
      }
    }
    for (const ModelPort& port : block.declared->outputs) {
      const KnownType inferred = types_[block.outputs[block.output_types.size()]];
      block.output_types.push_back(block.declared->untyped.contains(port.name) ? inferred
                                                                               : port.type);
    }
  }

 private:
  KnownType operand(const Node& node, std::size_t index) const {
    const bool is_given = index < node.inputs.size() && node.inputs[index] != omitted;
    return is_given ? types_[node.inputs[index]] : std::nullopt;
  }

  void visit_within(const Node& node, Block& body) {
    const std::size_t skipped = node.origin->type == "Scan" && node.opset < 9 ? 1 : 0;
    for (std::size_t index = 0; index < body.inputs.size(); ++index)
      types_[body.inputs[index]] = operand(node, index + skipped);
    if (node.origin->type == "Loop") {
      types_[body.inputs[0]] = s64;
      types_[body.inputs[1]] = boolean;
    }
    visit(body);
  }

  KnownType type_of(const Node& node, std::size_t result) const try {
    const std::string_view kind = node.origin->type;
    if (!node.blocks.empty()) return node.blocks[0].output_types[result + (kind == "Loop" ? 1 : 0)];
    if (kind == "DynamicQuantizeLinear") return result == 1 ? f32 : u8;
    if (result == 0 || is_among(kind, {"GRU", "LSTM", "RNN", "Split"})) return first_type_of(node);
    return is_among(kind, {"MaxPool", "TopK"}) ? KnownType(s64) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // The node's fault is reported if it ever runs.
  }

  KnownType first_type_of(const Node& node) const {
    const std::string_view kind = node.origin->type;
    if (const KnownType type = requested_type(node)) return type;
    if (is_among(kind,
                 {"Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual"}))
      return boolean;
    if (is_among(kind, {"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "SequenceLength",
                        "Shape", "Size"}))
      return s64;
    if (is_among(kind, {"ConvInteger", "MatMulInteger"})) return s32;
    if (is_among(kind, {"BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow",
                        "MelWeightMatrix", "RandomNormal", "RandomUniform", "SequenceEmpty"}))
      return f32;
    if (is_among(kind, {"CastLike", "DequantizeLinear", "Where"})) return operand(node, 1);
    if (is_among(kind, {"QLinearConv", "QLinearMatMul"})) return operand(node, 7);
    if (kind == "OneHot") return operand(node, 2);
    if (kind == "QuantizeLinear")
      return node.inputs.size() > 2 && node.inputs[2] != omitted ? operand(node, 2) : u8;
    // Of ONNX Runtime's own operators, those that take integers follow no one rule.
    const KnownType first = operand(node, 0);
    return !node.origin->domain.empty() && first && is_integer(*first) ? std::nullopt : first;
  }

  std::vector<KnownType> types_;
};

}  // namespace

void infer_types(Program& program) { Inference(program).visit(program.main); }

}  // namespace keirin::detail::onnx
