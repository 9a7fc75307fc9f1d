"""Matmuls, convolutions and attention, with their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keirin as kr

from ..call import Call, UnsupportedError, along, each_axis, translates
from ..sizes import Size

_SLOW = (kr.f64, kr.s64, kr.s32, kr.s16, kr.s8, kr.u8, kr.boolean)


@translates("mm bmm", refuses=_SLOW, packs_weights=True)
def matmul(call: Call, x: kr.Tensor, w: kr.Tensor) -> kr.Tensor:
    return x @ w


@translates("addmm baddbmm", refuses=_SLOW, packs_weights=True)
def add_matmul(
    call: Call, bias: kr.Tensor, x: kr.Tensor, w: kr.Tensor, *, beta: float = 1, alpha: float = 1
) -> kr.Tensor:
    product = x @ w if alpha != 0 else call.full(call.shape)
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


def _window(
    w: kr.Tensor,
    stride: Sequence[Size],
    padding: Sequence[Size],
    dilation: Sequence[Size],
    groups: Size,
) -> dict[str, Any]:
    lists = {"stride": stride, "padding": padding, "dilation": dilation}
    options = {name: each_axis(values, w.rank - 2) for name, values in lists.items()}
    return {**options, "groups": int(groups)}


@translates("convolution", refuses=_SLOW, packs_weights=True)
def convolution(
    call: Call,
    x: kr.Tensor,
    w: kr.Tensor,
    bias: kr.Tensor | None,
    stride: Sequence[Size],
    padding: Sequence[Size],
    dilation: Sequence[Size],
    transposed: bool,
    _: Any,
    groups: Size,
) -> kr.Tensor:
    window = _window(w, stride, padding, dilation, groups)
    y = (
        kr.conv_transposed(x, w, call.shape[2:], **window)
        if transposed
        else kr.conv(x, w, **window)
    )
    return y if bias is None else y + along(bias, 1, y.rank)


@translates("convolution_backward", refuses=_SLOW)
def convolution_backward(
    call: Call,
    dy: kr.Tensor,
    x: kr.Tensor,
    w: kr.Tensor,
    _: Any,
    stride: Sequence[Size],
    padding: Sequence[Size],
    dilation: Sequence[Size],
    transposed: bool,
    __: Any,
    groups: Size,
    ___: Any,
) -> list[kr.Tensor]:
    window = _window(w, stride, padding, dilation, groups)
    dbias = kr.reduce(dy, kr.ReduceMode.sum, [0, *range(2, dy.rank)])
    if transposed:
        return [kr.conv(dy, w, **window), kr.conv_weight_gradient(dy, x, w.dims, **window), dbias]
    dx = kr.conv_transposed(dy, w, x.shape[2:], **window)
    return [dx, kr.conv_weight_gradient(x, dy, w.dims, **window), dbias]


def _attention_options(
    dropout: float, is_causal: bool, attn_mask: kr.Tensor | None = None, scale: float | None = None
) -> dict[str, Any]:
    if dropout:
        raise UnsupportedError("it has dropout")
    causal = kr.Causal.top_left if is_causal else kr.Causal.none
    return {"causal": causal, "mask": attn_mask, "scale": scale}


@translates("_scaled_dot_product_flash_attention_for_cpu", refuses=_SLOW)
def attention(
    call: Call,
    query: kr.Tensor,
    key: kr.Tensor,
    value: kr.Tensor,
    dropout: float = 0,
    is_causal: bool = False,
    **options: Any,
) -> list[kr.Tensor]:
    result = kr.attention(query, key, value, **_attention_options(dropout, is_causal, **options))
    return [result.y, result.log_sum_exp]


@translates("_scaled_dot_product_flash_attention_for_cpu_backward", refuses=_SLOW)
def attention_backward(
    call: Call,
    dy: kr.Tensor,
    query: kr.Tensor,
    key: kr.Tensor,
    value: kr.Tensor,
    y: kr.Tensor,
    log_sum_exp: kr.Tensor,
    *flags: Any,
    **options: Any,
) -> list[kr.Tensor]:
    forward = kr.AttentionResult(y, kr.reshape(log_sum_exp, [*log_sum_exp.shape, 1]))
    settings = _attention_options(*flags, **options)
    gradients = kr.attention_gradient(query, key, value, forward, dy, **settings)
    return [gradients.dquery, gradients.dkey, gradients.dvalue]
