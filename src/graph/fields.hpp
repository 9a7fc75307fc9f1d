// The listings of what holds operations: problems and the nodes of a graph.
#pragma once

#include "src/graph/graph_data.hpp"

namespace keirin {

KEIRIN_FIELDS(Layout, kind, values);
KEIRIN_FIELDS(TensorSpec, type, dims, strides, alignment);
KEIRIN_FIELDS(Operand, role, spec, access);
KEIRIN_FIELDS(Value, source, index);
KEIRIN_FIELDS(EpilogueStep, formula, arguments, type);
KEIRIN_FIELDS(Numerics, math, accumulation, deterministic, byte_activations);
KEIRIN_FIELDS(Problem, operation, operands, epilogue, numerics);
KEIRIN_FIELDS(detail::Dequantize, zero_point_fits);
KEIRIN_FIELDS(detail::Transpose, axes);
KEIRIN_FIELDS(detail::Slice, axis, begin, step);
KEIRIN_FIELDS(detail::Edge, role, tensor);
KEIRIN_FIELDS(detail::Node, kind, inputs, outputs);
KEIRIN_NAMES(Access, read, constant, overwritten, written);
KEIRIN_NAMES(Value::Source, anchor, operand, step);

}  // namespace keirin
