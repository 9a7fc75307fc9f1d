"""Measure several sides in turns, so that a drift in the machine's speed affects them alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from keirin.onnx.measuring import PARKING_SECONDS


def turns_of(
    sides: Sequence[Callable[[], float | None]], seconds: float, fewest: int = 3
) -> list[list[float]]:
    """Return what each side gives in each turn, for `seconds` a side or until one gives None."""
    turns: list[list[float]] = []
    end = time.perf_counter() + seconds * len(sides)
    while len(turns) < fewest or time.perf_counter() < end:
        turn = []
        for side in sides:
            time.sleep(PARKING_SECONDS)
            if (figure := side()) is None:
                return turns
            turn.append(figure)
        turns.append(turn)
    return turns
