// The definition of each operation: how to compute any one element of any one of its outputs.
#pragma once

#include "engines/reference/memo.hpp"
#include "engines/reference/tolerance.hpp"

namespace keirin::engines::definitions {

/// The element at a logical index, before the epilogue. Many threads may call it at once.
using Element = std::function<Number(const Dims& index)>;

#define KEIRIN_DECLARE(Attributes, kind) \
  Element define(const Attributes&, const Inputs&, Role output);
KEIRIN_OPERATIONS(KEIRIN_DECLARE)
#undef KEIRIN_DECLARE

/// The result of a contraction, a reduction or a max pool whose anchor type is an integer type, if
/// doubles could not hold what it computes. Otherwise nothing.
Element define_in_integers(const Inputs& inputs);

/// The result's elements after the problem's epilogue.
Element with_epilogue(Element anchor, const Inputs& inputs);

}  // namespace keirin::engines::definitions
