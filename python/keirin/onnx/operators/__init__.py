"""ONNX's operators, a module for each family. Importing a module registers its operators."""

from . import (
    activations,
    arithmetic,
    attention,
    contraction,
    indexing,
    logic,
    norms,
    pooling,
    quantization,
    rearranging,
    reductions,
    resizing,
    shapes,
)
from .registry import OPERATORS, Operand, Operator

__all__ = [
    "OPERATORS",
    "Operand",
    "Operator",
    "activations",
    "arithmetic",
    "attention",
    "contraction",
    "indexing",
    "logic",
    "norms",
    "pooling",
    "quantization",
    "rearranging",
    "reductions",
    "resizing",
    "shapes",
]
