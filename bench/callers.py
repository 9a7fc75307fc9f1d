"""Time models beside ONNX Runtime while several threads call one of them at once."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from threading import Barrier

import keirin as kr
import numpy as np
from keirin.onnx import load
from keirin.onnx.measuring import PARKING_SECONDS, difference
from keirin.onnx.peers import onnxruntime
from model_options import parse_options
from models import CASES, Case
from page import markdown_table, ratio_text

HEADINGS = (
    "Model",
    "Callers",
    "Calls a second",
    "ONNX Runtime's",
    "Ratio",
    "99th percentile (ms)",
    "ONNX Runtime's",
    "Ratio",
    "Calls timed",
)
MODELS = ("ResNet-50", "MiniLM, 16 tokens", "MiniLM, 128 tokens")
CALLERS = (2, 4, 8)
TURNS = 5
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Turn:
    """What one side did while all of its callers were at work."""

    calls_per_second: float
    latencies: list[float]


def take_turn(call: Callable[[], object], callers: int, seconds: float) -> Turn:
    """Have each caller make one call after another, for about `seconds`."""
    starts: list[float] = []
    ready = Barrier(callers, lambda: starts.append(time.perf_counter()))

    def keep_calling(_: int) -> list[float]:
        try:
            call()  # Wakes the threads, refills the caches, and gets each caller its workspace.
        finally:
            ready.wait()
        times = [starts[0]]
        while times[-1] < starts[0] + seconds:
            call()
            times.append(time.perf_counter())
        return times

    time.sleep(PARKING_SECONDS)
    with ThreadPoolExecutor(callers) as threads:
        each_callers_times = list(threads.map(keep_calling, range(callers)))
    # A call that was under way at the end counts by its part before the end.
    end = starts[0] + seconds
    done = sum(np.interp(end, times, range(len(times))) for times in each_callers_times)
    latencies = [float(latency) for times in each_callers_times for latency in np.diff(times)]
    return Turn(float(done) / seconds, latencies)


def percentile_99(turns: Sequence[Turn]) -> float:
    return float(np.percentile([latency for turn in turns for latency in turn.latencies], 99))


def cells_of(ours: Sequence[Turn], peers: Sequence[Sequence[Turn]]) -> list[str]:
    """Compare each figure with that of the peer that is best at it."""

    def rate(turns: Sequence[Turn]) -> float:
        return median(turn.calls_per_second for turn in turns)

    fastest = max(peers, key=rate)
    steadiest = min(peers, key=percentile_99)
    return [
        *(f"{rate(side):.0f}" for side in (ours, fastest)),
        ratio_text(median(a.calls_per_second / b.calls_per_second for a, b in zip(ours, fastest))),
        *(f"{1e3 * percentile_99(side):.1f}" for side in (ours, steadiest)),
        ratio_text(percentile_99(steadiest) / percentile_99(ours)),
        str(sum(len(turn.latencies) for turn in ours)),
    ]


def rows_of(case: Case, folder: Path, runtime: kr.Runtime, seconds: float) -> list[list[str]]:
    """Measure one model with each number of callers, and check what concurrent calls give."""
    path = folder / f"{case.file}.onnx"
    model = load(path, runtime)
    inputs = kr.sample_inputs(model.inputs, case.sizes)
    # A server tunes ONNX Runtime by hand: all the threads, or only each caller's share of them.
    shares = {callers: max(1, runtime.threads // callers) for callers in CALLERS}
    peers = {threads: onnxruntime(path, threads) for threads in {runtime.threads, *shares.values()}}
    expected = peers[runtime.threads](inputs)
    rows = []
    for callers, share in shares.items():
        with ThreadPoolExecutor(callers) as threads:
            results = list(threads.map(model, [inputs] * callers))
        error = max(difference(outputs, expected) for outputs in results)
        if not error <= TOLERANCE:
            sys.exit(f"{case.name} is {error:.2g} from ONNX Runtime with {callers} callers")
        sides: list[Callable[..., object]] = [
            model,
            *(peers[threads] for threads in {runtime.threads, share}),
        ]
        turns = [
            [take_turn(partial(side, inputs), callers, seconds / TURNS) for side in sides]
            for _ in range(TURNS)
        ]
        ours, *theirs = zip(*turns)
        rows.append([case.name, str(callers), *cells_of(ours, theirs)])
    return rows


def main() -> None:
    """Measure, and print the table of docs/servers.md."""
    options = parse_options(__doc__, seconds=3)
    runtime = kr.Runtime(threads=options.threads, store="")
    cases = [case for case in CASES if case.name in MODELS and re.search(options.only, case.name)]
    if not cases:
        sys.exit(f"no model's name matches {options.only}")
    rows = [
        row for case in cases for row in rows_of(case, options.folder, runtime, options.seconds)
    ]
    print(f"- Threads: {runtime.threads}\n\n{markdown_table(HEADINGS, rows)}")


if __name__ == "__main__":
    main()
