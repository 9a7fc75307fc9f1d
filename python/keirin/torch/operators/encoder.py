"""The single operator that `nn.TransformerEncoderLayer` becomes in inference."""

from __future__ import annotations

import keirin as kr

from ..call import Call, cast, translates

# What the operator's `mask_type` says that its mask is shaped like.
_BY_BATCH_AND_KEY = 1


@translates("_transformer_encoder_layer_fwd", refuses=[kr.f64], packs_weights=True)
def encoder_layer(
    call: Call,
    x: kr.Tensor,
    features: int,
    heads: int,
    in_weights: kr.Tensor,
    in_bias: kr.Tensor,
    out_weights: kr.Tensor,
    out_bias: kr.Tensor,
    uses_gelu: bool,
    norms_first: bool,
    eps: float,
    first_scale: kr.Tensor,
    first_shift: kr.Tensor,
    second_scale: kr.Tensor,
    second_shift: kr.Tensor,
    up_weights: kr.Tensor,
    up_bias: kr.Tensor,
    down_weights: kr.Tensor,
    down_bias: kr.Tensor,
    mask: kr.Tensor | None = None,
    mask_type: int | None = None,
) -> kr.Tensor:
    batch, length, _ = x.shape
    seen = None if mask is None else ~cast(mask, kr.boolean)  # Whatever is not 0 hides its key.
    if seen is not None and mask_type == _BY_BATCH_AND_KEY:
        seen = kr.reshape(seen, [batch, 1, 1, length])

    def linear(rows: kr.Tensor, weights: kr.Tensor, bias: kr.Tensor) -> kr.Tensor:
        return rows @ kr.transpose(weights, [1, 0]) + bias

    def attend(rows: kr.Tensor) -> kr.Tensor:
        query, key, value = (
            kr.transpose(kr.reshape(part, [batch, length, heads, features // heads]), [0, 2, 1, 3])
            for part in kr.split(linear(rows, in_weights, in_bias), 2, [features] * 3)
        )
        mixed = kr.transpose(kr.attention(query, key, value, mask=seen).y, [0, 2, 1, 3])
        return linear(kr.reshape(mixed, rows.shape), out_weights, out_bias)

    def feed_forward(rows: kr.Tensor) -> kr.Tensor:
        hidden = (kr.gelu if uses_gelu else kr.relu)(linear(rows, up_weights, up_bias))
        return linear(hidden, down_weights, down_bias)

    blocks = (attend, first_scale, first_shift), (feed_forward, second_scale, second_shift)
    for block, scale, shift in blocks:
        if norms_first:
            x = x + block(kr.layer_norm(x, scale=scale, shift=shift, epsilon=eps))
        else:
            x = kr.layer_norm(x + block(x), scale=scale, shift=shift, epsilon=eps)
    return x
