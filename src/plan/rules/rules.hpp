// Every rule. rewrite.cpp says on which nodes and in which order they are tried, and rewriter.hpp
// their contract.
#pragma once

#include "src/plan/term.hpp"

namespace keirin::detail {

// simplification.cpp

/// A view, conversion or linear step that changes nothing.
Term drop_identity(Term term);
Term merge_linear_steps(Term term);

// rearrangement.cpp

/// Two reshapes, or two transpositions, are one.
Term merge_views(Term term);
/// Axes that are merged, transposed and split again are only transposed, which needs no copy.
Term split_before_transposing(Term term);
/// A pointwise step goes before the reshapes and transpositions that keep it from its producer.
Term compute_before_views(Term term);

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
/// A constant factor or addend after a norm joins its scale and shift.
Term absorb_into_norm(Term term);
/// With constant statistics, a norm is arithmetic that can fuse with what makes its input.
Term spell_out_given_norm(Term term);
/// exp(x - max(x)) over its sum.
Term find_softmax(Term term);

// attention.cpp

/// softmax(query * key, scaled and masked) * value.
Term find_attention(Term term);
/// Keys and values that are repeated for each query head of a group are read once.
Term share_key_heads(Term term);

// contractions.cpp: c is a convolution or matmul, and the rest are constants, one for each channel.

/// Zeros around a convolution's input join its window's padding.
Term absorb_padding(Term term);
/// A matmul that reads a convolution's flattened result takes it in the order in which it lies,
/// and has the rows of its constant weights reordered instead.
Term flatten_channels_last(Term term);
/// c - b is c + -b, which is the form that kernels and the next two rules know.
Term negate_bias(Term term);
/// (c + a) + b is c + (a + b), also if c is scaled.
Term merge_biases(Term term);
/// (c + b) * s is c * s + b * s.
Term scale_before_bias(Term term);
/// relu(c + b) * s is relu((c + b) * s), for a positive scalar.
Term scale_before_relu(Term term);
/// c * s takes s into its constant weights, or into their scale.
Term scale_weights(Term term);

// quantization.cpp

/// A convolution or matmul reads quantised and narrow operands as they are stored.
Term read_stored_operands(Term term);
/// Any other Dequantize is arithmetic, or a Pointwise problem if it has groups.
Term spell_out_dequantize(Term term);

// requantization.cpp

/// Pooling goes before a dequantisation that has one scale and zero point.
Term pool_stored_values(Term term);
/// Between quantised layers, round(x / scale) + zero point is rounded only by its conversion.
Term round_once(Term term);
/// Quantising undoes dequantising with the same scale and zero point.
Term skip_requantization(Term term);
/// Dequantised tensors that are joined and then quantised are quantised and then joined.
Term quantize_parts(Term term);
/// The quantised sum of two dequantised tensors joins the integer contraction that makes one.
Term requantize_sum(Term term);

}  // namespace keirin::detail
