"""Resize: Keirin's resampling where that is the same, and otherwise gathers along each axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder
from ..values import FLOATS, Array, Ints, Value, along, axis_in
from .registry import operator

ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda centres: np.ceil(centres - 0.5),
    "round_prefer_ceil": lambda centres: np.floor(centres + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class Stretch:
    """One axis. Its scale is a ratio, so that whole coordinates come out exactly."""

    inputs: int
    outputs: int
    numerator: float
    denominator: float = 1

    @property
    def scale(self) -> float:
        return self.numerator / self.denominator

    def centres(self, transformation: str, start: float = 0, end: float = 1) -> Array:
        """Where in the input each output lies."""
        steps, last = np.arange(self.outputs, dtype=np.float64), self.inputs - 1
        if transformation == "asymmetric":
            return steps * self.denominator / self.numerator
        if transformation == "tf_half_pixel_for_nn":
            return (steps + 0.5) * self.denominator / self.numerator
        if transformation == "tf_crop_and_resize" and self.outputs == 1:
            return steps + (start + end) * last / 2
        if transformation in ("align_corners", "tf_crop_and_resize"):
            return start * last + steps * (end - start) * last / max(self.outputs - 1, 1)
        if transformation == "pytorch_half_pixel" and self.outputs == 1:
            return steps
        centres = (steps + 0.5) * self.denominator / self.numerator - 0.5
        if transformation == "half_pixel_symmetric":
            return centres + (self.inputs - self.outputs / self.scale) / 2
        if transformation in ("half_pixel", "pytorch_half_pixel"):
            return centres
        raise ValueError(f'"{transformation}" is not a coordinate_transformation_mode')


@dataclass(frozen=True)
class Taps:
    """Output o is the sum over t of input `indices[t, o]` times `weights[t, o]`."""

    indices: Array
    weights: Array

    def same_as(self, other: Taps) -> bool:
        return np.array_equal(self.indices, other.indices) and np.allclose(
            self.weights, other.weights, rtol=0, atol=1e-7
        )


@dataclass(frozen=True)
class Filter:
    mode: str
    rounding: str = "round_prefer_ceil"
    cubic_coefficient: float = 0
    antialias: bool = False
    exclude_outside: bool = False

    def taps(self, stretch: Stretch, centres: Array) -> Taps:
        if self.mode == "nearest":
            indices = ROUNDINGS[self.rounding](centres)[None]
            weights = np.ones_like(indices)
        else:
            density = min(stretch.scale, 1) if self.antialias else 1
            reach = math.ceil({"linear": 1, "cubic": 2}[self.mode] / density)
            indices = np.floor(centres) + np.arange(1 - reach, reach + 1)[:, None]
            weights = self._weights(np.abs(indices - centres) * density)
            if self.exclude_outside:
                weights *= (indices >= 0) & (indices < stretch.inputs)
            weights /= weights.sum(axis=0)
        return Taps(indices.clip(0, stretch.inputs - 1).astype(np.int64), weights)

    def _weights(self, distances: Array) -> Array:
        if self.mode == "linear":
            return np.asarray(np.maximum(1 - distances, 0))
        a = self.cubic_coefficient
        near = np.polyval([a + 2, -a - 3, 0, 1], distances)
        far = np.polyval([a, -5 * a, 8 * a, -4 * a], distances)
        return np.select([distances <= 1, distances < 2], [near, far])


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
    stretches = _stretches([x.dims[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    kernel = Filter(mode, nearest_mode, cubic_coeff_a, bool(antialias), bool(exclude_outside))
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    taps, outside = {}, np.zeros([1] * x.rank, bool)
    for position, (axis, stretch) in enumerate(zip(axes, stretches)):
        region = roi[position :: len(axes)].tolist() if crops and roi is not None else []
        centres = stretch.centres(coordinate_transformation_mode, *region)
        if not np.array_equal(centres, np.arange(stretch.inputs)):
            taps[axis] = kernel.taps(stretch, centres)
        if crops:
            beyond = (centres < 0) | (centres > stretch.inputs - 1)
            outside = outside | beyond.reshape(along(axis, x.rank))
    y = _resampled(x, mode, taps) or _gathered(builder, x, taps)
    if outside.any():
        y = builder.apply(Function.select, outside, extrapolation_value, y)
    return y if y.type is x.type else kr.convert(y, x.type)


def _stretches(dims: Ints, scales: Array | None, sizes: Ints | None, policy: str) -> list[Stretch]:
    if sizes and len(sizes) == len(dims):
        if policy == "stretch":
            return [Stretch(old, new, new, old) for old, new in zip(dims, sizes)]
        choose = {"not_larger": min, "not_smaller": max}[policy]
        scale = choose(new / old for old, new in zip(dims, sizes))
        return [Stretch(old, int(old * scale + 0.5), scale) for old in dims]
    if scales is None or scales.shape != (len(dims),):
        raise ValueError(f"needs scales or sizes for {len(dims)} axes")
    return [
        Stretch(old, int(np.float32(old) * scale), float(scale)) for old, scale in zip(dims, scales)
    ]


def _resampled(x: kr.Tensor, mode: str, taps: dict[int, Taps]) -> kr.Tensor | None:
    """The result in one operation, if Keirin's resampling has these very taps."""
    if mode == "cubic" or x.type not in FLOATS or not 3 <= x.rank <= 5 or min(taps, default=0) < 2:
        return None
    dims = list(x.dims)
    for axis, wanted in taps.items():
        old, new = dims[axis], wanted.indices.shape[1]
        stretch = Stretch(old, new, new, old)
        if not wanted.same_as(Filter(mode).taps(stretch, stretch.centres("half_pixel"))):
            return None
        dims[axis] = new
    return kr.resample(x, dims[2:], kr.ResampleMode[mode])


def _gathered(builder: Builder, x: kr.Tensor, taps: dict[int, Taps]) -> kr.Tensor:
    dtype = np.float64 if x.type is kr.f64 else np.float32
    for axis, each in taps.items():
        terms = [kr.gather(x, builder.tensor(indices), axis) for indices in each.indices]
        if len(terms) > 1:
            weights = (row.astype(dtype).reshape(along(axis, x.rank)) for row in each.weights)
            terms = [term * builder.tensor(row) for term, row in zip(terms, weights)]
        x = functools.reduce(kr.Tensor.__add__, terms)
    return x
