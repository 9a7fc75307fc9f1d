"""What a translator is given, and the table in which translators are listed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np
import torch

import keirin as kr

from .sizes import Shape, Size

Operand: TypeAlias = "kr.Tensor | kr.Size | float"
Translator = TypeVar("Translator", bound=Callable[..., Any])

TYPES = {
    torch.float32: kr.f32,
    torch.bfloat16: kr.bf16,
    torch.float16: kr.f16,
    torch.float64: kr.f64,
    torch.int64: kr.s64,
    torch.int32: kr.s32,
    torch.int16: kr.s16,
    torch.int8: kr.s8,
    torch.uint8: kr.u8,
    torch.bool: kr.boolean,
}
HALVES = (kr.bf16, kr.f16)
FLOATS = (kr.f32, *HALVES, kr.f64)
_NUMPY_TYPES = {
    type: np.dtype(getattr(ml_dtypes, name, name))
    for dtype, type in TYPES.items()
    for name in [str(dtype).removeprefix("torch.")]
}


class UnsupportedError(Exception):
    """A translator's refusal, which leaves the operator to PyTorch. Its text is the reason."""


@dataclass(frozen=True)
class Operator:
    """How one overload of ATen is translated."""

    translate: Callable[..., Any]
    # Types of its first argument or result for which the library has only the slow reference.
    refuses: Sequence[kr.Type] = ()
    is_view: bool = False
    # Raises an UnsupportedError for some sizes. It gets the arguments as PyTorch traced them, so
    # that Dynamo guards its comparisons, and compiles again for sizes that answer otherwise.
    check: Callable[..., None] | None = None
    # It may get f32 that has not been rounded to the 16-bit type that PyTorch gives it.
    takes_unrounded: bool = False
    packs_weights: bool = False  # It is faster if they are constants.
    looks_up: bool = False  # It reads only a little of a table.


OPERATORS: dict[str, Operator] = {}


def translates(names: str, **traits: Any) -> Callable[[Translator], Translator]:
    """List a function for overloads such as "add.Tensor relu", with the traits of an Operator.

    It gets a Call and then the overload's own arguments, and returns its results. Those are then
    given the types and, but for axes of 1, already have the shapes that PyTorch expects.
    """

    def add(function: Translator) -> Translator:
        for name in names.split():
            overload = name if "." in name else f"{name}.default"
            full = overload.replace("::", ".") if "::" in name else f"aten.{overload}"
            OPERATORS[full] = Operator(function, **traits)
        return function

    return add


def cast(x: kr.Tensor, type: kr.Type) -> kr.Tensor:
    """Convert as PyTorch does: a float is cut towards 0, and then wraps as an integer would."""
    if x.type in FLOATS and type not in (*FLOATS, kr.boolean):
        x = kr.convert(kr.pointwise(kr.Function.trunc, x), kr.s64)
    return x if x.type == type else kr.convert(x, type)


def widened(x: kr.Tensor) -> kr.Tensor:
    """Return 16-bit floats as f32."""
    return kr.convert(x, kr.f32) if x.type in HALVES else x


def with_an_axis(x: kr.Tensor) -> kr.Tensor:
    """Return a scalar as a vector, since PyTorch lets it have an axis 0."""
    return x if x.rank else kr.reshape(x, [1])


def along(vector: kr.Tensor, axis: int, rank: int) -> kr.Tensor:
    """Return a vector's elements along one axis of a tensor of this rank."""
    return kr.reshape(vector, [math.prod(vector.shape)] + [1] * (rank - 1 - axis % rank))


def each_axis(values: Sequence[Size], count: int) -> list[int]:
    """Return a window's option for each spatial axis, where PyTorch lets one stand for all."""
    return [int(each) for each in values] * (count if len(values) == 1 else 1)


@dataclass
class Builder:
    """The graph that operators are added to."""

    graph: Any  # A Trace, or a Graph when an operator is only tried.
    seed: kr.Tensor | None = None
    draws: int = 0  # Of random numbers, each from a stream of its own.


@dataclass(frozen=True)
class Result:
    """What PyTorch expects of one of an operator's results."""

    type: kr.Type
    shape: Shape
    is_used: bool = True


@dataclass(frozen=True)
class Call:
    """One operator, as it is added to a graph."""

    builder: Builder
    results: Sequence[Result | None]
    node: Any = field(repr=False)  # For strides, and the types of numbers.

    @property
    def result(self) -> Result:
        return next(each for each in self.results if each)

    @property
    def type(self) -> kr.Type:
        return self.result.type

    @property
    def shape(self) -> Shape:
        return self.result.shape

    def wants(self, index: int) -> bool:
        """Return whether anything reads one of the results."""
        result = self.results[index]
        return result is not None and result.is_used

    def tensor(self, value: Operand, type: kr.Type | None = None) -> kr.Tensor:
        """Return a tensor or a number in this type, by default the result's."""
        type = type or self.type
        if isinstance(value, kr.Size):
            value = kr.reshape(self.builder.graph.tensor_of([value]), [])
        if isinstance(value, kr.Tensor):
            return cast(value, type)
        with np.errstate(all="ignore"):
            number = np.array(value).astype(_NUMPY_TYPES[type])
        constant: kr.Tensor = self.builder.graph.constant("", number)
        return constant

    def full(self, shape: Shape, value: Operand = 0, type: kr.Type | None = None) -> kr.Tensor:
        return kr.broadcast(self.tensor(value, type), shape)

    def positions(self, count: Size, start: Size = 0, step: Size = 1) -> kr.Tensor:
        return kr.arange(self.tensor(start, kr.s64), self.tensor(step, kr.s64), count)

    def random(self, distribution: kr.Distribution = kr.Distribution.uniform) -> kr.Tensor:
        """Return f32 of the result's shape, which is new in each call."""
        builder = self.builder
        assert builder.seed is not None
        builder.draws += 1
        seed = builder.seed + builder.graph.constant("", np.array([0, builder.draws]))
        return kr.random_numbers(seed, self.shape, distribution)

    def adjoint(self, linear: Callable[[kr.Tensor], kr.Tensor], dy: kr.Tensor) -> kr.Tensor:
        """Return the gradient of a linear function, whose argument is shaped like the result."""
        x = self.full(self.shape)
        y = linear(x)
        gradients: list[kr.Tensor] = self.builder.graph.gradients(
            [kr.Seed(y, kr.reshape(dy, y.shape))], [x]
        )
        return gradients[0]
