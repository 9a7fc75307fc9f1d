"""Fair comparisons of results and times."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median

import numpy as np

from .model import Array

ROUNDS = 7
# Longer than any side's idle threads spin, so that they take no core from the next side.
PARKING_SECONDS = 0.1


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


def timed_turns(
    sides: Sequence[Callable[[], object]], seconds: float = 1, rounds: int = ROUNDS
) -> list[list[float]]:
    """For each side, its fastest call in each of its turns. It gets about `seconds` in all."""
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for run, turns in zip(sides, times):
            time.sleep(PARKING_SECONDS if len(sides) > 1 else 0)
            run()  # Wakes its threads, and refills the caches.
            turns.append(math.inf)
            now = time.perf_counter()
            deadline = now + seconds / rounds
            while now <= deadline:
                start = now
                run()
                now = time.perf_counter()
                turns[-1] = min(turns[-1], now - start)
    return times


def ratio_of(theirs: Sequence[float], ours: Sequence[float]) -> float:
    """The median over the turns of their time over ours, which a drifting machine affects least."""
    return median(peer / own for peer, own in zip(theirs, ours))
