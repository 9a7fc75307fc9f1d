"""PyTorch's symbolic sizes, which are SymPy expressions, as Keirin's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import sympy
import torch

import keirin as kr

Size: TypeAlias = "kr.Size | int"
Shape: TypeAlias = "Sequence[Size]"
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# What a Size computes without being fixed, by the name of SymPy's function.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": lambda base, exponent: math.prod([base] * exponent),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": max,
    "Min": min,
}


def expression_of(value: Any) -> Any:
    """Return the expression of a symbolic number as it is now, and any other value as it is."""
    if not isinstance(value, SYMBOLIC):
        return value
    return sympy.Dummy() if value.node.is_nested_int() else value.node.expr


def evaluate(expression: Any, values: Mapping[sympy.Symbol, Size]) -> Any:
    """Return a Size for integer arithmetic. Anything else fixes the sizes that it reads."""
    if not isinstance(expression, sympy.Basic):
        return expression
    if expression.is_Symbol:
        return values[expression]
    function = _ARITHMETIC.get(type(expression).__name__)
    if function and all(each.is_integer for each in (expression, *expression.args)):
        return function(*(evaluate(each, values) for each in expression.args))
    number = expression.subs({symbol: int(values[symbol]) for symbol in expression.free_symbols})
    if number.is_Boolean:
        return bool(number)
    return int(number) if number.is_Integer else float(number)


def has_hint(size: torch.SymInt) -> bool:
    """Return whether it is one number, which does not depend on data."""
    return not size.node.is_nested_int() and bool(size.node.has_hint())


def hint_of(size: Any) -> int:
    """Return a size's value in the call that is being compiled, without guarding on it."""
    return int(size.node.hint) if isinstance(size, torch.SymInt) else int(size)


def axis_order(tensor: torch.Tensor) -> list[int] | None:
    """Return the axes from outermost to innermost, or None if the tensor is not dense."""
    dims, strides = ([hint_of(each) for each in part] for part in (tensor.shape, tensor.stride()))
    order = sorted(range(len(dims)), key=lambda axis: (-strides[axis], dims[axis] == 1))
    span = 1
    for axis in reversed(order):
        if dims[axis] > 1 and strides[axis] != span and 0 not in dims:
            return None
        span *= dims[axis]
    return order


def inverse_of(order: Sequence[int]) -> list[int]:
    """Return the order that puts transposed axes back."""
    return sorted(range(len(order)), key=order.__getitem__)
