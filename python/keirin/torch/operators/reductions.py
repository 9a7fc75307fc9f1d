"""Reductions, running sums, and choosing the largest or the smallest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import keirin as kr
from keirin import ReduceMode

from ..call import Call, cast, translates, widened, with_an_axis

Axes = Sequence[int] | int | None


def _axes(x: kr.Tensor, axes: Axes) -> list[int]:
    """To PyTorch, none means all."""
    listed = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return sorted({axis % x.rank for axis in listed}) if x.rank else []


def _reduce(
    mode: ReduceMode, call: Call, x: kr.Tensor, axes: Axes = None, *_: Any, **__: Any
) -> kr.Tensor:
    return kr.reduce(cast(x, call.type), mode, _axes(x, axes))


for _names, _mode in {
    "sum sum.dim_IntList": ReduceMode.sum,
    "mean mean.dim": ReduceMode.mean,
    "prod prod.dim_int": ReduceMode.product,
    "amax max": ReduceMode.max,
    "amin min": ReduceMode.min,
}.items():
    translates(_names, refuses=[kr.f64])(partial(_reduce, _mode))


def _truth(mode: ReduceMode, call: Call, x: kr.Tensor, axes: Axes = None, *_: Any) -> kr.Tensor:
    listed = [] if axes == [] else _axes(x, axes)
    return kr.reduce(cast(x, kr.boolean), mode, listed)


translates("any any.dim any.dims")(partial(_truth, ReduceMode.max))
translates("all all.dim all.dims")(partial(_truth, ReduceMode.min))


@translates("var_mean.correction", refuses=[kr.f64])
def var_mean(
    call: Call, x: kr.Tensor, axes: Axes = None, *, correction: float | None = None, **_: Any
) -> list[kr.Tensor]:
    x, listed = widened(x), _axes(x, axes)
    mean = kr.reduce(x, ReduceMode.mean, listed)
    count = call.tensor(math.prod(x.shape[axis] for axis in listed), kr.f32)
    freedom = kr.relu(count - (1 if correction is None else correction))
    return [kr.reduce(x - mean, ReduceMode.power_sum, listed) / freedom, mean]


@translates("var.correction", refuses=[kr.f64])
def var(call: Call, *arguments: Any, **options: Any) -> kr.Tensor:
    return var_mean(call, *arguments, **options)[0]


def _position(find: Any, call: Call, x: kr.Tensor, axis: int | None = None, *_: Any) -> Any:
    if axis is None:
        return find(kr.reshape(x, [math.prod(x.shape)]))
    return find(with_an_axis(x), axis)


def _extreme(find: Any, call: Call, x: kr.Tensor, axis: int, *_: Any) -> list[kr.Tensor]:
    positions = find(with_an_axis(x), axis)
    return [kr.gather_elements(with_an_axis(x), positions, axis), positions]


for _name, _find in {"max": kr.argmax, "min": kr.argmin}.items():
    translates(f"arg{_name}")(partial(_position, _find))
    translates(f"{_name}.dim")(partial(_extreme, _find))


def _scan(mode: ReduceMode, call: Call, x: kr.Tensor, axis: int, **_: Any) -> kr.Tensor:
    x = cast(with_an_axis(x), call.type)
    # PyTorch keeps a running f32 in f64, without which a long one would drift from its result.
    return kr.scan(cast(x, kr.f64) if x.type == kr.f32 else x, mode, axis)


translates("cumsum")(partial(_scan, ReduceMode.sum))
translates("cumprod")(partial(_scan, ReduceMode.product))


@translates("topk")
def topk(
    call: Call, x: kr.Tensor, k: Any, axis: int = -1, largest: bool = True, _: bool = True
) -> list[kr.Tensor]:
    best = kr.top_k(with_an_axis(x), k if x.rank else 1, axis, largest)
    return [best.values, best.indices]


@translates("sort sort.stable")
def sort(
    call: Call, x: kr.Tensor, dim: int = -1, descending: bool = False, stable: Any = None
) -> list[kr.Tensor]:
    ordered = kr.sort(with_an_axis(x), dim, descending)
    return [ordered.values, ordered.indices]
