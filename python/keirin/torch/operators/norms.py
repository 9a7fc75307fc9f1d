"""Softmax and the norms, with their gradients.

PyTorch saves the reciprocal of a norm's deviation, where Keirin saves the variance. A gradient
takes the one back to the other, with the epsilon already in it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import keirin as kr
from keirin import NormKind, SoftmaxForm

from ..call import Call, cast, translates, widened, with_an_axis
from ..sizes import Size

Optional = kr.Tensor | None
_BATCH = NormKind(NormKind.Family.batch)


def _softmax(form: SoftmaxForm, call: Call, x: kr.Tensor, axis: int, *_: Any) -> kr.Tensor:
    return kr.softmax(cast(with_an_axis(x), call.type), axis, form)


def _softmax_backward(
    form: SoftmaxForm, call: Call, dy: kr.Tensor, y: kr.Tensor, axis: int, _: Any
) -> kr.Tensor:
    return kr.softmax_gradient(with_an_axis(y), with_an_axis(dy), axis, form)


translates("_safe_softmax", refuses=[kr.f64])(partial(_softmax, SoftmaxForm.inf_as_zero))
for _name, _form in {"_softmax": SoftmaxForm.plain, "_log_softmax": SoftmaxForm.log}.items():
    translates(_name, refuses=[kr.f64])(partial(_softmax, _form))
    translates(f"{_name}_backward_data", refuses=[kr.f64])(partial(_softmax_backward, _form))


def _norm(x: kr.Tensor, kind: NormKind, scale: Optional, shift: Optional, eps: float) -> list[Any]:
    """Return the result, the mean, the reciprocal of the deviation, and the variance."""
    norm = kr.norm(x, kind, scale=scale, shift=shift, epsilon=eps)
    return [
        norm.y,
        norm.mean,
        1 / kr.pointwise(kr.Function.sqrt, norm.variance + eps),
        norm.variance,
    ]


def _gradients(
    x: kr.Tensor,
    dy: kr.Tensor,
    kind: NormKind,
    scale: Optional,
    mean: kr.Tensor,
    reciprocal: kr.Tensor,
) -> list[kr.Tensor]:
    deviation = 1 / widened(reciprocal)
    variance = deviation * deviation
    found = kr.norm_gradient(
        x, dy, kind, scale=scale, epsilon=0, mean=widened(mean), variance=variance
    )
    return [found.dx, found.dscale, found.dshift]


@translates("native_layer_norm", refuses=[kr.f64])
def layer_norm(
    call: Call, x: kr.Tensor, dims: Sequence[Size], scale: Optional, shift: Optional, eps: float
) -> list[kr.Tensor]:
    return _norm(x, NormKind(NormKind.Family.layer, len(dims)), scale, shift, eps)[:3]


@translates("native_layer_norm_backward", refuses=[kr.f64])
def layer_norm_backward(
    call: Call,
    dy: kr.Tensor,
    x: kr.Tensor,
    dims: Sequence[Size],
    mean: kr.Tensor,
    reciprocal: kr.Tensor,
    scale: Optional,
    *_: Any,
) -> list[kr.Tensor]:
    mean, reciprocal = (kr.reshape(each, x.shape[: -len(dims)]) for each in (mean, reciprocal))
    return _gradients(x, dy, NormKind(NormKind.Family.layer, len(dims)), scale, mean, reciprocal)


@translates("native_group_norm", refuses=[kr.f64])
def group_norm(
    call: Call, x: kr.Tensor, scale: Optional, shift: Optional, *sizes_and_eps: Any
) -> list[kr.Tensor]:
    *_, groups, eps = sizes_and_eps
    return _norm(x, NormKind(NormKind.Family.group, groups), scale, shift, eps)[:3]


@translates("native_group_norm_backward", refuses=[kr.f64])
def group_norm_backward(
    call: Call,
    dy: kr.Tensor,
    x: kr.Tensor,
    mean: kr.Tensor,
    reciprocal: kr.Tensor,
    scale: Optional,
    *_: Any,
) -> list[kr.Tensor]:
    kind = NormKind(NormKind.Family.group, int(mean.shape[1]))
    return _gradients(x, dy, kind, scale, mean, reciprocal)


@translates("_native_batch_norm_legit_no_training", refuses=[kr.f64])
def batch_norm_in_inference(
    call: Call,
    x: kr.Tensor,
    scale: Optional,
    shift: Optional,
    mean: kr.Tensor,
    variance: kr.Tensor,
    _: float,
    eps: float,
) -> list[kr.Tensor]:
    statistics = {"mean": widened(mean), "variance": widened(variance)}
    y = kr.batch_norm(x, scale=scale, shift=shift, epsilon=eps, **statistics)
    return [y, call.full([0]), call.full([0])]


@translates("_native_batch_norm_legit.no_stats", refuses=[kr.f64])
def batch_norm_without_statistics(
    call: Call, x: kr.Tensor, scale: Optional, shift: Optional, _: bool, __: float, eps: float
) -> list[kr.Tensor]:
    return _norm(x, _BATCH, scale, shift, eps)[:3]


@translates("_native_batch_norm_legit_functional", refuses=[kr.f64])
def batch_norm(
    call: Call,
    x: kr.Tensor,
    scale: Optional,
    shift: Optional,
    running_mean: kr.Tensor,
    running_variance: kr.Tensor,
    training: bool,
    momentum: float,
    eps: float,
) -> list[kr.Tensor]:
    running = [running_mean, running_variance]
    if not training:
        arguments = (x, scale, shift, running_mean, running_variance, momentum, eps)
        return batch_norm_in_inference(call, *arguments) + running
    y, mean, reciprocal, variance = _norm(x, _BATCH, scale, shift, eps)
    count = call.tensor(x.shape[0] * math.prod(x.shape[2:]), kr.f32)
    latest = (mean, variance * count / (count - 1))
    moved = [
        widened(old) * (1 - momentum) + new * momentum
        for old, new in zip(running, latest, strict=True)
    ]
    return [y, mean, reciprocal, *moved]


@translates("native_batch_norm_backward", refuses=[kr.f64])
def batch_norm_backward(
    call: Call,
    dy: kr.Tensor,
    x: kr.Tensor,
    scale: Optional,
    running_mean: kr.Tensor,
    running_variance: kr.Tensor,
    mean: kr.Tensor,
    reciprocal: kr.Tensor,
    training: bool,
    eps: float,
    _: Any,
) -> list[kr.Tensor]:
    if training:
        return _gradients(x, dy, _BATCH, scale, mean, reciprocal)
    statistics = {"mean": widened(running_mean), "variance": widened(running_variance)}
    found = kr.norm_gradient(x, dy, _BATCH, True, scale=scale, epsilon=eps, **statistics)
    return [found.dx, found.dscale, found.dshift]
