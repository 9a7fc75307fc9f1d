"""Attention and rotary embedding."""

from __future__ import annotations

import math

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder
from ..values import FLOATS, Value
from .contraction import swap_last_axes
from .registry import operator


def _split_heads(x: kr.Tensor, heads: int) -> kr.Tensor:
    """As [batch, heads, sequence, head size], if it is [batch, sequence, hidden]."""
    if x.rank == 4:
        return x
    batch, length, hidden = x.dims
    return kr.transpose(kr.reshape(x, [batch, length, heads, hidden // heads]), [0, 2, 1, 3])


def _merge_heads(y: kr.Tensor, rank: int) -> kr.Tensor:
    if rank == 4:
        return y
    batch, heads, length, size = y.dims
    return kr.reshape(kr.transpose(y, [0, 2, 1, 3]), [batch, length, heads * size])


@operator("Attention")
def attention(
    builder: Builder,
    query: kr.Tensor,
    key: kr.Tensor,
    value: kr.Tensor,
    mask: kr.Tensor | None = None,
    past_key: kr.Tensor | None = None,
    past_value: kr.Tensor | None = None,
    key_length: kr.Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = 0,
    opset: int,
    outputs: int,
) -> list[Value]:
    rank, query = query.rank, _split_heads(query, q_num_heads)
    key, value = _split_heads(key, kv_num_heads), _split_heads(value, kv_num_heads)
    past = 0
    if past_key is not None and past_value is not None:
        past = past_key.dims[2]
        key, value = kr.concat([past_key, key], 2), kr.concat([past_value, value], 2)
    queries, keys = query.dims[2], key.dims[2]
    mask = None if mask is None else _additive(builder, mask, keys, opset)
    is_plain = not softcap and outputs < 4
    causal = kr.Causal.none
    if is_causal and is_plain and (key_length is not None or past + queries == keys):
        causal = kr.Causal.bottom_right
    elif is_causal and is_plain and past == 0:
        causal = kr.Causal.top_left
    elif is_causal:
        right_window_size = 0
    if left_window_size >= 0 or right_window_size >= 0 or (key_length and not is_plain):
        sides = left_window_size, right_window_size
        band = _band(builder, queries, keys, past, key_length, *sides)
        mask = band if mask is None else mask + band
    if is_plain:
        length = key_length and kr.quantize(key_length, kr.s32)
        y = kr.attention(
            query, key, value, scale=scale, causal=causal, mask=mask, key_length=length
        ).y
        stages: list[kr.Tensor] = []
    else:
        y, stages = _in_stages(query, key, value, mask, scale, softcap)
    shown = [builder.store(stages[qk_matmul_output_mode], query.type)] if stages else []
    return [_merge_heads(builder.store(y, query.type), rank), key, value, *shown]


def _additive(builder: Builder, mask: kr.Tensor, keys: int, opset: int) -> kr.Tensor:
    """From opset 24 on, keys beyond the end of a mask are hidden. Before that, it broadcasts."""
    if mask.type is kr.boolean:
        mask = builder.apply(Function.select, mask, 0, -math.inf)
    elif mask.type not in FLOATS:
        mask = kr.convert(mask, kr.f32)
    if opset >= 24 and mask.rank > 0 and mask.dims[-1] < keys:
        hidden = builder.filled(mask, -1, keys - mask.dims[-1], -math.inf)
        mask = kr.concat([mask, builder.tensor(hidden)], -1)
    return mask


def _band(
    builder: Builder,
    queries: int,
    keys: int,
    past: int,
    key_length: kr.Tensor | None,
    left: int,
    right: int,
) -> kr.Tensor:
    """A mask that shows each query the valid keys within a window. A side of -1 is open."""
    apply = builder.apply
    columns = np.arange(keys, dtype=np.float32)
    ahead = apply(Function.sub, columns, np.arange(past, past + queries, dtype=np.float32)[:, None])
    shown = builder.tensor(np.zeros((), np.float32))
    if key_length is not None:
        lengths = kr.reshape(kr.convert(key_length, kr.f32), [key_length.dims[0], 1, 1, 1])
        ahead = ahead - kr.linear(lengths, 1, -queries)
        shown = apply(Function.select, apply(Function.lt, columns, lengths), 0, -math.inf)
    lowest, highest = -left if left >= 0 else -math.inf, right if right >= 0 else math.inf
    nearest = kr.pointwise(Function.clip, ahead, alpha=lowest, beta=highest)
    return apply(Function.select, apply(Function.eq, ahead, nearest), shown, -math.inf)


def _in_stages(
    query: kr.Tensor,
    key: kr.Tensor,
    value: kr.Tensor,
    mask: kr.Tensor | None,
    scale: float | None,
    softcap: float,
) -> tuple[kr.Tensor, list[kr.Tensor]]:
    """The result, and the scores after scaling, capping, masking and the softmax."""
    batch, heads, queries, size = query.dims

    def product(rows: kr.Tensor, shared: kr.Tensor) -> kr.Tensor:
        groups = shared.dims[1]
        stacked = kr.reshape(rows, [batch, groups, heads // groups * queries, rows.dims[3]])
        return kr.reshape(kr.matmul(stacked, shared), [batch, heads, queries, shared.dims[3]])

    scaled = kr.linear(product(query, swap_last_axes(key)), size**-0.5 if scale is None else scale)
    capped = scaled
    if softcap:
        capped = kr.linear(kr.pointwise(Function.tanh, scaled / softcap), softcap)
    masked = capped if mask is None else capped + mask
    weights = kr.softmax(masked, form=kr.SoftmaxForm.inf_as_zero)
    return product(weights, value), [scaled, capped, masked, weights]


@operator("RotaryEmbedding")
def rotary_embedding(
    builder: Builder,
    x: kr.Tensor,
    cosines: kr.Tensor,
    sines: kr.Tensor,
    positions: kr.Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = _split_heads(x, num_heads)
    *outer, size = heads.dims
    turned = rotary_embedding_dim or size
    half = turned // 2

    def per_token(table: kr.Tensor) -> kr.Tensor:
        table = table if positions is None else kr.gather(table, positions, 0)
        return kr.reshape(kr.slice(table, 2, 0, half), [table.dims[0], 1, table.dims[1], half])

    cosines, sines = per_token(cosines), per_token(sines)
    if interleaved:
        real, imaginary = (kr.slice(heads, 3, first, turned, 2) for first in (0, 1))
    else:
        real, imaginary = (kr.slice(heads, 3, first, first + half) for first in (0, half))
    parts = [real * cosines - imaginary * sines, real * sines + imaginary * cosines]
    if interleaved:
        pairs = kr.concat([kr.reshape(part, [*outer, half, 1]) for part in parts], 4)
        parts = [kr.reshape(pairs, [*outer, turned])]
    if turned < size:
        parts.append(kr.slice(heads, 3, turned, size))
    return _merge_heads(kr.concat(parts, 3), x.rank)
