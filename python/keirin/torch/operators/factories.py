"""Tensors made from numbers: constants, ranges, random numbers and dropout."""

from __future__ import annotations

from typing import Any

import keirin as kr

from ..call import FLOATS, Call, Operand, UnsupportedError, translates


@translates("zeros zeros_like new_zeros zero empty.memory_format empty_like new_empty")
@translates("empty_strided new_empty_strided")
def zeros(call: Call, *_: Any, **__: Any) -> kr.Tensor:
    return call.full(call.shape)


@translates("ones ones_like new_ones")
def ones(call: Call, *_: Any, **__: Any) -> kr.Tensor:
    return call.full(call.shape, 1)


@translates("full full_like new_full scalar_tensor fill.Scalar fill.Tensor")
def full(call: Call, *arguments: Any, **_: Any) -> kr.Tensor:
    return call.full(call.shape, arguments[-1])


@translates("arange arange.start arange.start_step")
def arange(call: Call, *bounds: Operand, **_: Any) -> kr.Tensor:
    start = bounds[0] if len(bounds) > 1 else 0
    step = bounds[2] if len(bounds) > 2 else 1
    type = kr.f64 if call.type in FLOATS else kr.s64
    return kr.arange(call.tensor(start, type), call.tensor(step, type), call.shape[0])


@translates("prims::iota")
def iota(call: Call, count: Any, *, start: Any, step: Any, **_: Any) -> kr.Tensor:
    return call.positions(count, start, step)


def _random(call: Call, distribution: kr.Distribution) -> kr.Tensor:
    if call.type != kr.f32:
        raise UnsupportedError("Keirin draws only f32")
    return call.random(distribution)


@translates("rand rand_like")
def rand(call: Call, *_: Any, **__: Any) -> kr.Tensor:
    return _random(call, kr.Distribution.uniform)


@translates("randn randn_like")
def randn(call: Call, *_: Any, **__: Any) -> kr.Tensor:
    return _random(call, kr.Distribution.normal)


@translates("bernoulli.p")
def bernoulli(call: Call, _: kr.Tensor, share: float = 0.5, generator: Any = None) -> kr.Tensor:
    if generator is not None:
        raise UnsupportedError("it has a generator of its own")
    return call.random() < share


@translates("native_dropout")
def dropout(call: Call, x: kr.Tensor, share: float, train: bool | None) -> list[kr.Tensor]:
    if train is False:
        return [x, call.full(call.shape, True, kr.boolean)]
    kept = call.random() >= share
    return [dropout_backward(call, x, kept, 0 if share == 1 else 1 / (1 - share)), kept]


@translates("native_dropout_backward")
def dropout_backward(call: Call, dy: kr.Tensor, kept: kr.Tensor, scale: float) -> kr.Tensor:
    return dy * kept * float(scale)
