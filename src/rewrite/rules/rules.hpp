// Every rule. rewrite.cpp says on which nodes and in which order they are tried, and rewriter.hpp
// their contract. Each keeps every bit of the result, except that one which finds an operation that
// the graph spells out gives that operation's rounding.
#pragma once

#include "src/rewrite/term.hpp"

namespace keirin::detail {

// simplification.cpp

/// A view, conversion or linear step that changes nothing.
Term drop_identity(Term term);

// rearrangement.cpp

/// Two reshapes, or two transpositions, are one.
Term merge_views(Term term);
/// Axes that are merged, transposed and split again are only transposed, which needs no copy.
Term split_before_transposing(Term term);
/// Constant scales times one that changes are multiplied in the shape in which they are read, so
/// that the product can join its reader.
Term scale_after_reshaping(Term term);
/// A pointwise step goes before the reshapes and transpositions that keep it from its producer.
Term compute_before_views(Term term);
/// The same, only for a step that reads a 16-bit float, which it then gets before that is rounded.
Term hold_narrow_floats_through_views(Term term);

// activations.cpp

/// x * (1 + erf(x / sqrt 2)) and its approximation by tanh.
Term find_gelu(Term term);
/// x times a function of x: swish, hardswish and mish.
Term find_gated_unit(Term term);

// norms.cpp

/// x / sqrt(mean(x^2) + epsilon) is an RMS norm, or a layer norm if x is y - mean(y).
Term find_norm(Term term);
/// A norm of an image that is reshaped to [batch, groups, rest] and back.
Term find_group_norm(Term term);
/// A constant factor after a plain norm becomes its scale, and a constant addend its shift.
Term absorb_into_norm(Term term);
/// With constant statistics, a norm is arithmetic that can fuse with what makes its input.
Term spell_out_given_norm(Term term);
/// exp(x - max(x)) over its sum, or x - max(x) less the logarithm of that sum.
Term find_softmax(Term term);
/// A softmax of rows that are flattened to a matrix and back is one of the last axis.
Term unflatten_softmax(Term term);

// attention.cpp

/// softmax(query * key, scaled and masked) * value.
Term find_attention(Term term);
/// Keys and values that are repeated for each query head of a group are read once.
Term share_key_heads(Term term);
/// Keys and values that are widened from 16 bits are read as they are stored.
Term read_stored_keys(Term term);

// contractions.cpp

/// Zeros around a convolution's input join its window's padding.
Term absorb_padding(Term term);
/// A matmul that reads a convolution's flattened result takes it in the order in which it lies,
/// and has the rows of its constant weights reordered instead.
Term flatten_channels_last(Term term);
/// Where only some rows of a matmul are read, at once or after pointwise steps, only they are
/// computed.
Term slice_before_multiplying(Term term);

// quantization.cpp

/// A convolution or matmul reads quantised and narrow operands as they are stored.
Term read_stored_operands(Term term);
/// A whole sum that is converted to s32 and back to f32 is that sum.
Term skip_integer_round_trip(Term term);
/// Any other Dequantize is arithmetic, or a Pointwise problem if it has groups.
Term spell_out_dequantize(Term term);

// requantization.cpp

/// Max pooling goes before a dequantisation that has one scale and zero point.
Term pool_stored_values(Term term);
/// Quantising undoes dequantising with the same scale and zero point.
Term skip_requantization(Term term);
/// Dequantised tensors that are joined and then quantised are quantised and then joined.
Term quantize_parts(Term term);

}  // namespace keirin::detail
