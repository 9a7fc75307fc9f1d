// The definition of each operation: how to compute any one element of any one of its outputs.
#pragma once

#include "engines/reference/memo.hpp"
#include "engines/reference/tolerance.hpp"

namespace keirin::engines::definitions {

/// The element at a logical index, before the epilogue. Many threads may call it at once.
using Element = std::function<Number(const Dims& index)>;

Element define(const Pointwise& pointwise, const Inputs& inputs, Role output);
Element define(const Conv& conv, const Inputs& inputs, Role output);
Element define(const ConvDataGradient& gradient, const Inputs& inputs, Role output);
Element define(const ConvWeightGradient& gradient, const Inputs& inputs, Role output);
Element define(const Matmul& matmul, const Inputs& inputs, Role output);
Element define(const Pool& pool, const Inputs& inputs, Role output);
Element define(const PoolGradient& gradient, const Inputs& inputs, Role output);
Element define(const Softmax& softmax, const Inputs& inputs, Role output);
Element define(const SoftmaxGradient& gradient, const Inputs& inputs, Role output);
Element define(const Norm& norm, const Inputs& inputs, Role output);
Element define(const NormGradient& gradient, const Inputs& inputs, Role output);
Element define(const Reduce& reduce, const Inputs& inputs, Role output);
Element define(const Resample& resample, const Inputs& inputs, Role output);
Element define(const ResampleGradient& gradient, const Inputs& inputs, Role output);
Element define(const Concat& concat, const Inputs& inputs, Role output);
Element define(const Gather& gather, const Inputs& inputs, Role output);
Element define(const Attention& attention, const Inputs& inputs, Role output);
Element define(const AttentionGradient& gradient, const Inputs& inputs, Role output);

/// The result of a contraction, a reduction or a max pool whose anchor type is an integer type, if
/// doubles could not hold what it computes. Otherwise nothing.
Element define_in_integers(const Inputs& inputs);

/// The result's elements after the problem's epilogue.
Element with_epilogue(Element anchor, const Inputs& inputs);

}  // namespace keirin::engines::definitions
