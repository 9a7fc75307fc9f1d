"""Comparing compiled code with eager PyTorch."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def compiled(function, **settings):
    return torch.compile(function, backend="keirin", **{"fullgraph": True, **settings})


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def in_f64(values):
    def widen(tensor):
        if not tensor.is_floating_point():
            return tensor.clone()
        return tensor.detach().double().requires_grad_(tensor.requires_grad)

    return tree_map_only(torch.Tensor, widen, values)


def assert_as_good(ours, eager, exact):
    """Ours must be close to eager's result, or about as close as that is to the one in f64.

    `exact` is a function, since most results pass without it.
    """
    assert len(ours) == len(eager)
    for index, (got, expected) in enumerate(zip(ours, eager, strict=True)):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        try:
            torch.testing.assert_close(got, expected, equal_nan=True)
        except AssertionError:
            if not got.is_floating_point():
                raise
            truth = exact()[index].detach()
            finite = truth.isfinite() & expected.isfinite()
            assert finite.any()
            torch.testing.assert_close(got[~finite], expected[~finite], equal_nan=True)
            ours_error, their_error = (
                (each - truth)[finite].abs().max() for each in (got, expected)
            )
            rounding = torch.finfo(got.dtype).eps * truth[finite].abs().max()
            if not ours_error <= 4 * (their_error + rounding):
                raise
