"""Resize, GridSample and RoiAlign."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

import keirin as kr
from keirin import Coordinates, Function, ResampleMode, Rounding

from ..builder import Builder
from ..values import FLOATS, Array, Ints, Value, along, axis_in
from .registry import operator

Choice = TypeVar("Choice")

SPATIAL_AXES = 3
MODES = {mode.name: mode for mode in ResampleMode}
GRID_MODES = MODES | {"bilinear": ResampleMode.linear, "bicubic": ResampleMode.cubic}
ROUNDINGS = {
    "round_prefer_floor": Rounding.half_down,
    "round_prefer_ceil": Rounding.half_up,
    "floor": Rounding.floor,
    "ceil": Rounding.ceil,
}
COORDINATES = {
    "half_pixel": Coordinates.half_pixel,
    "half_pixel_symmetric": Coordinates.half_pixel_symmetric,
    "pytorch_half_pixel": Coordinates.pytorch_half_pixel,
    "tf_half_pixel_for_nn": Coordinates.half_pixel_edge,
    "asymmetric": Coordinates.asymmetric,
    "align_corners": Coordinates.align_corners,
    "tf_crop_and_resize": Coordinates.align_corners,
}


@operator("Resize")
def resize(
    builder: Builder,
    x: kr.Tensor,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Ints | None = None,
    *,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    axes = [axis_in(axis, x.rank) for axis in axes or range(x.rank)]
    dims = [x.dims[axis] for axis in axes]
    stretches = dict(zip(axes, _stretches(dims, scales, sizes, keep_aspect_ratio_policy)))
    regions = {}
    if coordinate_transformation_mode == "tf_crop_and_resize":
        ends = [[0, 1]] * len(axes) if roi is None else roi.reshape(2, len(axes)).T.tolist()
        regions = dict(zip(axes, ends))
    changed = sorted(
        axis
        for axis in axes
        if stretches[axis] != (x.dims[axis], 1) or regions.get(axis, [0, 1]) != [0, 1]
    )
    space = list(range(2, x.rank))
    # An image keeps its layout if all its spatial axes go along. That one mode would shift them.
    shifts = coordinate_transformation_mode == "tf_half_pixel_for_nn"
    if (
        changed
        and set(changed) <= set(space) <= set(axes)
        and len(space) <= SPATIAL_AXES
        and not shifts
    ):
        changed = space
    y = x
    for first in range(0, len(changed), SPATIAL_AXES):
        space = changed[first : first + SPATIAL_AXES]
        others = [axis for axis in range(x.rank) if axis not in space]
        leading, size = [y.dims[axis] for axis in others], [stretches[axis][0] for axis in space]
        image = [math.prod(leading[:1]), math.prod(leading[1:]), *(y.dims[axis] for axis in space)]
        y = kr.interpolate(
            kr.reshape(kr.transpose(y, others + space), image),
            size,
            mode=_chosen("mode", mode, MODES),
            coordinates=_chosen(
                "coordinate_transformation_mode", coordinate_transformation_mode, COORDINATES
            ),
            rounding=_chosen("nearest_mode", nearest_mode, ROUNDINGS),
            scales=[stretches[axis][1] for axis in space],
            region=[regions[axis][end] for end in (0, 1) for axis in space if regions],
            cubic_coefficient=cubic_coeff_a,
            antialias=bool(antialias),
            exclude_outside=bool(exclude_outside),
        )
        y = kr.transpose(kr.reshape(y, leading + size), np.argsort(others + space).tolist())
    for axis, (start, end) in regions.items():
        outputs = y.dims[axis]
        shares = np.linspace(start, end, outputs) if outputs != 1 else np.array([start + end]) / 2
        outside = (np.abs(shares - 0.5) > 0.5) & (x.dims[axis] > 1)
        if outside.any():
            # Beside a float, f32 would round the wide integers that `nearest` has kept.
            is_wide = y.type in (kr.s32, kr.s64)
            fill = round(extrapolation_value) if is_wide else extrapolation_value
            y = builder.apply(Function.select, outside.reshape(along(axis, x.rank)), fill, y)
    return y if y.type is x.type else kr.convert(y, x.type)


def _stretches(
    dims: Ints, scales: Array | None, sizes: Ints | None, policy: str
) -> list[tuple[int, float]]:
    """The new size and the scale of each axis."""
    if sizes and len(sizes) == len(dims):
        ratios = [new / old if new and old else 1 for old, new in zip(dims, sizes)]
        if policy == "stretch":
            return list(zip(sizes, ratios))
        choose = _chosen("keep_aspect_ratio_policy", policy, {"not_larger": 0, "not_smaller": -1})
        scale = sorted(ratios)[choose]
        return [(int(old * scale + 0.5), scale) for old in dims]
    if scales is None or scales.shape != (len(dims),):
        raise ValueError(f"needs scales or sizes for {len(dims)} axes")
    return [(int(np.float32(old) * scale), float(scale)) for old, scale in zip(dims, scales)]


@operator("GridSample")
def grid_sample(
    builder: Builder,
    x: kr.Tensor,
    grid: kr.Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Value:
    if x.type not in FLOATS:
        raise ValueError(f"an image of {x.type.name} is not supported")
    return kr.grid_sample(
        x,
        grid,
        mode=_chosen("mode", mode, GRID_MODES),
        padding=_chosen("padding_mode", padding_mode, kr.GridPadding.__members__),
        align_corners=bool(align_corners),
    )


@operator("RoiAlign")
def roi_align(
    builder: Builder,
    x: kr.Tensor,
    boxes: kr.Tensor,
    indices: kr.Tensor,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    opset: int,
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
) -> Value:
    alignments = {"": opset >= 16, "half_pixel": True, "output_half_pixel": False}
    return kr.roi_align(
        x,
        boxes,
        indices,
        size=[output_height, output_width],
        mode=_chosen("mode", mode, {"avg": kr.PoolMode.average, "max": kr.PoolMode.max}),
        samples=sampling_ratio,
        scale=spatial_scale,
        aligned=_chosen(
            "coordinate_transformation_mode", coordinate_transformation_mode, alignments
        ),
    )


def _chosen(attribute: str, word: str, choices: Mapping[str, Choice]) -> Choice:
    if word not in choices:
        raise ValueError(f'"{word}" is not a {attribute}')
    return choices[word]
