"""The operators that PyTorch takes apart into others, all of which have translators."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import torch
from torch._decomp import get_decompositions

_NAMES = """
    _euclidean_dist _prelu_kernel _prelu_kernel_backward _unsafe_masked_index
    _unsafe_masked_index_put_accumulate _weight_norm_interface addcdiv addcmul addr
    affine_grid_generator aminmax binary_cross_entropy binary_cross_entropy_backward
    binary_cross_entropy_with_logits celu channel_shuffle count_nonzero deg2rad dot elu_backward
    embedding_dense_backward eye frac glu glu_backward hardshrink hardsigmoid_backward
    hardtanh_backward heaviside huber_loss huber_loss_backward im2col col2im index_add index_copy
    index_fill isneginf isposinf leaky_relu_backward lerp linalg_vector_norm linspace
    log_sigmoid_backward log_sigmoid_forward logaddexp logit logit_backward logsumexp mse_loss
    mse_loss_backward mv nan_to_num nansum nll_loss2d_backward nll_loss2d_forward nll_loss_backward
    nll_loss_forward pixel_shuffle pixel_unshuffle rad2deg roll rot90 select_backward
    slice_backward smooth_l1_loss smooth_l1_loss_backward soft_margin_loss soft_margin_loss_backward
    softplus softplus_backward softshrink softshrink_backward stack std std_mean threshold tril triu
    xlogy
"""


def _of_floats(decomposition: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """Integers would go through f32, and some would come out one less than in eager PyTorch."""
    if dtype is not None and not dtype.is_floating_point:
        return NotImplemented
    return decomposition(*args, dtype=dtype, **kwargs)


@cache
def decompositions() -> dict[Any, Any]:
    """Return the table for AOTAutograd."""
    table = dict(get_decompositions([getattr(torch.ops.aten, name) for name in _NAMES.split()]))
    for overload in table:
        if overload.overloadpacket is torch.ops.aten.linspace:
            table[overload] = partial(_of_floats, table[overload])
    return table
