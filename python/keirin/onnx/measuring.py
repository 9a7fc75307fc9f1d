"""Inputs to try a model on, and fair comparisons of results and times."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

import keirin as kr

from .ports import Port
from .values import FLOATS, TYPES, Array

ROUNDS = 7
# Longer than any side's idle threads spin, so that they take no core from the next side.
PARKING_SECONDS = 0.1
# Any real vocabulary has this many tokens.
TOKENS = 100
# For dynamic dimensions that are neither a batch nor a cache.
SEQUENCE_LENGTH = 128
IMAGE_SIZE = 224


def sample_inputs(
    ports: Sequence[Port], sizes: Mapping[str, int | Sequence[int]] | None = None
) -> dict[str, Array]:
    """Random but valid. `sizes` has sizes by dynamic dimension, or whole shapes by input."""
    sizes = sizes or {}
    names = {name for port in ports for name in (port.name, *(port.dims or ()))}
    if unknown := sorted(set(sizes) - names):
        known = ", ".join(sorted(name for name in names if isinstance(name, str)))
        raise kr.Error(f'"{unknown[0]}" is not an input or a dynamic dimension, which are: {known}')
    random = np.random.default_rng(0)
    return {port.name: _sample(port, _shape_of(port, sizes), random) for port in ports}


def _shape_of(port: Port, sizes: Mapping[str, int | Sequence[int]]) -> list[int]:
    if port.name in sizes:
        return [int(size) for size in np.ravel(sizes[port.name])]
    if port.dims is None:
        raise kr.Error(f'the model does not give the rank of "{port.name}", so give its shape')
    return [
        size if isinstance(size, int) else _size_of(size, axis, port, sizes)
        for axis, size in enumerate(port.dims)
    ]


def _size_of(name: str, axis: int, port: Port, sizes: Mapping[str, int | Sequence[int]]) -> int:
    if name in sizes:
        return int(np.prod(sizes[name]))
    if axis == 0:
        return 1
    if "past" in port.name:
        return 0
    if len(port.dims or ()) == 4 and "mask" not in port.name:
        return 3 if axis == 1 else IMAGE_SIZE
    return SEQUENCE_LENGTH


def _sample(port: Port, shape: list[int], random: np.random.Generator) -> Array:
    values: Array
    if "mask" in port.name:
        values = np.ones(shape)
    elif TYPES[port.dtype] in FLOATS:
        values = random.standard_normal(shape)
    elif "type" in port.name or port.dtype == np.bool_:
        values = np.zeros(shape)
    elif "position" in port.name:
        values = np.broadcast_to(np.arange(shape[-1]) if shape else 0, shape)
    else:
        values = random.integers(0, TOKENS, shape)
    return np.array(values, port.dtype, order="C")


def difference(outputs: Mapping[str, Array], expected: Mapping[str, Array]) -> float:
    """The largest difference in any output, as a share of its largest finite expected value."""
    return max(_difference(array, expected[name]) for name, array in outputs.items())


def _difference(array: Array, expected: Array) -> float:
    if array.shape != expected.shape:
        return math.inf
    ours, theirs = array.astype(np.float64), expected.astype(np.float64)
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    error = np.abs(ours[differs] - theirs[differs]).max(initial=0)
    largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return math.inf if np.isnan(error) else float(error / (largest or 1))


def best_seconds(
    sides: Mapping[str, Callable[[], object]], seconds: float = 1, rounds: int = ROUNDS
) -> dict[str, float]:
    """Each side's fastest call. The sides take turns, and each gets about `seconds` in all."""
    best = dict.fromkeys(sides, math.inf)
    for _ in range(rounds):
        for name, run in sides.items():
            time.sleep(PARKING_SECONDS if len(sides) > 1 else 0)
            run()  # Wakes its threads, and refills the caches.
            now = time.perf_counter()
            deadline = now + seconds / rounds
            while now <= deadline:
                start = now
                run()
                now = time.perf_counter()
                best[name] = min(best[name], now - start)
    return best
