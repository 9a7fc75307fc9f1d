"""The attributes that convolutions and pools share."""

from __future__ import annotations

from typing import TypedDict

from ..values import Ints


class Window(TypedDict):
    """As keyword arguments of Keirin's functions."""

    stride: Ints
    dilation: Ints
    padding: Ints
    padding_end: Ints


def window_over(
    space: Ints,
    taps: Ints,
    *,
    auto_pad: str = "NOTSET",
    pads: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
) -> Window:
    rank = len(space)
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    if auto_pad.startswith("SAME"):
        # The last of ceil(size / stride) windows starts (size - 1) % stride before the last input.
        totals = [
            max((count - 1) * dilation - (size - 1) % stride, 0)
            for size, count, stride, dilation in zip(space, taps, strides, dilations)
        ]
        before = [padding_before(total, auto_pad) for total in totals]
        pads = [*before, *(total - first for total, first in zip(totals, before))]
    elif auto_pad == "VALID" or not pads:
        pads = [0] * 2 * rank
    return Window(stride=strides, dilation=dilations, padding=pads[:rank], padding_end=pads[rank:])


def padding_before(total: int, auto_pad: str) -> int:
    return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
