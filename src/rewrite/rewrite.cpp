#include "src/rewrite/rewrite.hpp"

#include "src/rewrite/rewriter.hpp"
#include "src/rewrite/rules/rules.hpp"

namespace keirin::detail {
namespace {

/// For a rule that adds arithmetic on constants or masks. That is done in f32, which would spoil a
/// result in f64.
template <Term (*rule)(Term)>
Term unless_f64(Term term) {
  return term.type() == f64 ? Term() : rule(term);
}

// A table for each sweep, in the order in which its rules are tried. Operations that the graph
// spells out are recognised before fusion moves their parts.

constexpr std::array recognising = {
    on<Reshape, Transpose, Slice, Convert, Formula>(drop_identity),
    on<Reshape, Transpose>(merge_views),
    on<Reshape>(split_before_transposing),
    on<Reshape>(scale_after_reshaping),
    on<Formula>(find_gelu),
    on<Formula>(find_gated_unit),
    on<Formula>(find_norm),
    on<Reshape>(find_group_norm),
    on<Formula>(absorb_into_norm),
    on<Formula>(find_softmax),
    on<Reshape>(unflatten_softmax),
    on<Operation>(unless_f64<find_attention>),
    on<Operation>(share_key_heads),
    on<Operation>(absorb_padding),
    on<Operation>(flatten_channels_last),
    on<Slice>(slice_before_multiplying),
    on<Operation>(pool_stored_values),
    on<Convert>(skip_requantization),
    on<Convert>(quantize_parts),
};

constexpr std::array fusing = {
    on<Reshape, Transpose>(drop_identity), on<Reshape, Transpose>(merge_views),
    on<Operation>(read_stored_operands),   on<Operation>(unless_f64<spell_out_given_norm>),
    on<Convert>(skip_integer_round_trip),  on<Formula, Convert>(compute_before_views),
    on<Operation>(read_stored_keys),
};

constexpr std::array only_reading = {on<Operation>(read_stored_operands),
                                     on<Formula, Convert>(hold_narrow_floats_through_views)};
constexpr std::array finishing = {on<Dequantize>(spell_out_dequantize)};

}  // namespace

GraphData rewrite(const GraphData& graph) {
  Rewriter rewriter(graph);
  rewriter.sweep(recognising, Rewriter::Twins::shared);
  rewriter.sweep(fusing);
  rewriter.sweep(finishing);
  return std::move(rewriter).finish();
}

GraphData rewrite_literally(const GraphData& graph) {
  Rewriter rewriter(graph);
  rewriter.sweep(only_reading);
  rewriter.sweep(finishing);
  return std::move(rewriter).finish();
}

bool is_scalar(const TensorData& tensor) {
  return tensor.kind == TensorKind::constant && tensor.dims.product() == 1;
}

}  // namespace keirin::detail
