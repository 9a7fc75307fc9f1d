"""An operator is a function of a Builder, a node's inputs, and its attributes as keywords.

The function's signature is its whole declaration. An input's annotation says in which form it
arrives, and an attribute that is not among the parameters is refused when the model is loaded.
Where a later opset made an input of an attribute, one parameter takes either. The parser also
fills in these keywords, for the operators that have them:

    opset       the model's
    outputs     how many results the node takes
    is_rounded  whether a result is later rounded to an integer, so that its last bit matters

`is_constant` is filled in where no operand depends on an input's shape or values.
"""

from __future__ import annotations

import enum
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ..builder import Builder
from ..values import Value

Definition = TypeVar("Definition", bound=Callable[..., Any])


class Operand(enum.Enum):
    """By annotation, with or without `| None`."""

    VALUE = "Value"  # As it is.
    TENSOR = "kr.Tensor"  # In the graph, even if it is known.
    ARRAY = "Array"  # Its values are needed for planning.
    INTS = "Ints"  # The same, as a list.
    LIKE = "Like"  # As it is, but only its type and dimensions matter.


CONVERSIONS: dict[Operand, Callable[[Builder, Any], Any]] = {
    Operand.TENSOR: Builder.tensor,
    Operand.INTS: lambda _, array: array.ravel().tolist(),
}


class Operator:
    def __init__(self, definition: Callable[..., Any]) -> None:
        parameters = list(inspect.signature(definition).parameters.values())[1:]
        self.keywords = frozenset(each.name for each in parameters)
        self._definition = definition
        self._operands = [
            Operand(each.annotation.removesuffix(" | None"))
            for each in parameters
            if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
        ]
        self._conversions = [
            (position, CONVERSIONS[operand])
            for position, operand in enumerate(self._operands)
            if operand in CONVERSIONS
        ]

    def operands(self) -> Iterable[Operand]:
        """Endless, since a variadic operator takes any number of values."""
        return itertools.chain(self._operands, itertools.repeat(Operand.VALUE))

    def call(
        self, builder: Builder, inputs: list[str], scope: dict[str, Any], attributes: dict[str, Any]
    ) -> Sequence[Value]:
        operands = [*map(scope.__getitem__, inputs)]
        for position, convert in self._conversions:
            if position < len(operands) and operands[position] is not None:
                operands[position] = convert(builder, operands[position])
        results = self._definition(builder, *operands, **attributes)
        return results if isinstance(results, list) else (results,)


OPERATORS: dict[str, Operator] = {}


def operator(kind: str, *passes_on: Callable[..., Any]) -> Callable[[Definition], Definition]:
    """`passes_on` are the functions that take the operator's `**attributes`, if it has those."""

    def register(definition: Definition) -> Definition:
        OPERATORS[kind] = Operator(definition)
        for function in passes_on:
            OPERATORS[kind].keywords |= set(inspect.signature(function).parameters)
        return definition

    return register
