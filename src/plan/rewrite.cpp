#include "src/plan/rewrite.hpp"

#include "src/plan/rewriter.hpp"
#include "src/plan/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// Operations that the graph spells out are recognised before fusion moves their parts.
enum class Sweep : std::uint8_t { recognising, fusing, finishing };

struct Entry {
  Sweep sweep;
  Rule rule;
};

/// Within a sweep, in the order in which they are tried.
constexpr Entry table[] = {
    {Sweep::recognising, drop_identity},
    {Sweep::recognising, merge_views},
    {Sweep::recognising, transpose_last},
    {Sweep::recognising, merge_linear_steps},
    {Sweep::recognising, find_gelu},
    {Sweep::recognising, find_gated_unit},
    {Sweep::recognising, find_norm},
    {Sweep::recognising, find_group_norm},
    {Sweep::recognising, absorb_into_norm},
    {Sweep::recognising, find_softmax},
    {Sweep::recognising, find_attention},
    {Sweep::recognising, share_key_heads},
    {Sweep::recognising, absorb_padding},
    {Sweep::recognising, flatten_channels_last},
    {Sweep::recognising, pool_stored_values},
    {Sweep::recognising, round_once},
    {Sweep::recognising, skip_requantization},
    {Sweep::recognising, quantize_parts},

    {Sweep::fusing, drop_identity},
    {Sweep::fusing, merge_views},
    {Sweep::fusing, read_stored_operands},
    {Sweep::fusing, spell_out_given_norm},
    {Sweep::fusing, negate_bias},
    {Sweep::fusing, merge_biases},
    {Sweep::fusing, scale_before_bias},
    {Sweep::fusing, scale_before_relu},
    {Sweep::fusing, scale_weights},
    {Sweep::fusing, requantize_sum},
    {Sweep::fusing, compute_before_views},

    {Sweep::finishing, spell_out_dequantize},
};

}  // namespace

GraphData rewrite(const GraphData& graph) {
  Rewriter rewriter(graph);
  std::vector<Rule> rules;
  rules.reserve(std::size(table));
  for (const Sweep sweep : {Sweep::recognising, Sweep::fusing, Sweep::finishing}) {
    rules.clear();
    for (const Entry& entry : table) {
      if (entry.sweep == sweep) rules.push_back(entry.rule);
    }
    rewriter.sweep(rules, sweep == Sweep::recognising);
  }
  return std::move(rewriter).finish();
}

GraphData rewrite_literally(const GraphData& graph) {
  Rewriter rewriter(graph);
  for (const Rule rule : {read_stored_operands, spell_out_dequantize}) {
    rewriter.sweep({&rule, 1}, false);
  }
  return std::move(rewriter).finish();
}

bool is_scalar(const TensorData& tensor) {
  return tensor.kind == TensorKind::constant && tensor.dims.product() == 1;
}

bool is_view(const NodeKind& kind) {
  return std::holds_alternative<Reshape>(kind) || std::holds_alternative<Slice>(kind) ||
         std::holds_alternative<Transpose>(kind) || std::holds_alternative<Broadcast>(kind);
}

const Node* view_that_makes(const GraphData& graph, int tensor) {
  const int producer = graph.tensors[tensor].producer;
  return producer >= 0 && is_view(graph.nodes[producer].kind) ? &graph.nodes[producer] : nullptr;
}

int viewed_tensor(const GraphData& graph, int tensor) {
  while (const Node* view = view_that_makes(graph, tensor)) tensor = view->inputs[0].tensor;
  return tensor;
}

bool is_contraction(OpKind kind) {
  return kind == OpKind::conv || kind == OpKind::conv_data_gradient || kind == OpKind::matmul;
}

Role quantization_role(Role tensor, Role of_x) {
  if (tensor == Role::x) return of_x;
  return of_x == Role::x_scale ? Role::w_scale : Role::w_zero_point;
}

}  // namespace keirin::detail
