// The two cases in which a node's translation depends on its neighbours.
#include "frontends/onnx/operator.hpp"
#include "frontends/onnx/program.hpp"

namespace keirin::detail::onnx {
namespace {

/// Marks the nodes whose results are rounded, at once or after further arithmetic. An error in the
/// last bit of such a result can grow to 1.
void mark_rounded(Node& node, std::vector<bool>& is_rounded) {
  for (const int output : node.outputs) node.is_rounded |= output != omitted && is_rounded[output];
  const bool to_float = node.op->kind == "Cast" && !casts_to_integers(node);
  const bool rounds = !to_float && is_among(node.op->kind, {"Cast", "Ceil", "Floor", "Round"});
  const bool passes_on = to_float || is_among(node.op->kind, {"Add", "Clip", "Div", "Log", "Max",
                                                              "Min", "Mul", "Neg", "Sub", "Where"});
  if (!rounds && !(passes_on && node.is_rounded)) return;
  for (const int input : node.inputs) {
    if (input != omitted) is_rounded[input] = true;
  }
}

/// A `Range` of integers from `start` to `start + span` needs only the span to be known. The start
/// is a position in a decoder's cache, say, and new at each call.
void range_over_span(const Program& program, Node& range) {
  const Node* sum = program.values[range.inputs[1]].producer;
  const Weight* delta = program.values[range.inputs[2]].weight.get();
  if (sum == nullptr || sum->op->kind != "Add" || delta == nullptr || !is_integer(delta->type))
    return;
  const int start = range.inputs[0];
  if (sum->inputs[0] != start && sum->inputs[1] != start) return;
  range.inputs[1] = sum->inputs[sum->inputs[0] == start ? 1 : 0];
  range.op = operator_named(" RangeOverSpan");
}

void annotate(const Program& program, Block& block, std::vector<bool>& is_rounded) {
  for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
    for (Block& inner : node->blocks) annotate(program, inner, is_rounded);
    mark_rounded(*node, is_rounded);
    if (node->op->kind == "Range") range_over_span(program, *node);
  }
}

}  // namespace

bool casts_to_integers(const Node& node) {
  const Attribute* to = node.attribute("to");
  if (node.op->kind != "Cast" || to == nullptr || to->integers.size() != 1) return false;
  try {
    return is_integer(type_with_code(to->integers[0]));
  } catch (const Error&) {
    return false;  // Tracing the node will report it, unless the node is never reached.
  }
}

void annotate(Program& program) {
  std::vector<bool> is_rounded(program.values.size());
  annotate(program, program.main, is_rounded);
}

}  // namespace keirin::detail::onnx
