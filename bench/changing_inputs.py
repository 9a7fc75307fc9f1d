"""Time models beside ONNX Runtime on inputs that change at each call."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import agreement
import keirin as kr
import keirin.onnx
import onnx
import roundings
from cold_start import cold_starts
from keirin.onnx.measuring import PARKING_SECONDS, difference, ratio_of
from keirin.onnx.peers import Run, onnxruntime
from model_inputs import STREAMS, Arrays, Stream, sentences
from model_options import machine_of, parse_options
from page import markdown_table, publish, ratio_text
from turns import turns_of

Calls = Iterator[tuple[Arrays, Arrays, float]]

CHECKED_CALLS = 3
NEW_SHAPE_LOADS = 3
REPEATS = 3
COLD_STARTS = 3


@dataclass(frozen=True)
class Case:
    """A file of bench/export_models.py, and how to compare its outputs with ONNX Runtime's."""

    file: str
    calls: int  # In each turn.
    distance: Callable[[Arrays, Arrays], float] = difference
    tolerance: float = 1e-4
    # Whether the expected outputs come from a session with graph optimisations.
    optimised: bool = True
    # The file that this one is quantised from. If given, the distance is ours from that file's
    # outputs divided by ONNX Runtime's.
    original: str = ""
    # A file to check in this one's place.
    proxy: str = ""
    # Whether to compare it from one rounding to the next, as bench/roundings.py explains.
    by_rounding: bool = False


CASES = (
    Case("minilm", 10),
    Case("minilm-int8", 10, agreement.rms_difference, 1.1, original="minilm"),
    Case("minilm-optimised", 10),
    Case("minilm-int4", 10),
    # ONNX Runtime's optimiser rounds the activations of this file to 8 bits.
    Case("minilm-int4-qdq", 10, optimised=False),
    Case("smollm2", 8),
    Case("piper", 2, tolerance=1e-3),
    Case("kokoro", 1, agreement.spectral_distance, 0.2, proxy="kokoro-phaseless"),
    Case("kokoro-int8", 1, tolerance=1e-3, proxy="kokoro-int8-phaseless", by_rounding=True),
    Case("ssdlite", 6, agreement.detection_difference, 1e-3),
    Case("mask-rcnn", 1, agreement.detection_difference, 1e-3),
    Case("whisper-encoder", 2, tolerance=1e-3),
    Case("whisper-decoder", 20),
)


def timed(run: Run, inputs: Arrays) -> tuple[Arrays, float]:
    start = time.perf_counter()
    outputs = run(inputs)
    return outputs, time.perf_counter() - start


def timed_calls(run: Run, stream: Stream) -> Calls:
    """Yield each call's inputs, outputs and seconds. The outputs go back into the stream."""
    outputs = None
    with suppress(StopIteration):
        while True:
            inputs = stream.send(outputs)
            outputs, seconds = timed(run, inputs)
            yield inputs, outputs, seconds


def mean_of_next(side: Iterator[float], calls: int) -> float | None:
    """Return the mean time of so many calls, or None if the inputs have run out."""
    # Waking the threads and refilling the caches would weigh on a turn of short calls.
    untimed = 1 if calls > 2 else 0
    times = list(islice(side, untimed, untimed + calls))
    return sum(times) / calls if len(times) == calls else None


def calls_of_both(case: Case, path: Path, runtime: kr.Runtime) -> list[Calls]:
    """Load a file here and in ONNX Runtime, and give each its own stream of the same inputs."""
    runs = keirin.onnx.load(path, runtime), onnxruntime(path, runtime.threads)
    return [timed_calls(run, STREAMS[case.file](0)) for run in runs]


def mean_distance(case: Case, path: Path, runtime: kr.Runtime) -> float:
    """Compare the outputs of the first few calls."""
    ours, theirs = calls_of_both(case, path.with_stem(case.proxy or case.file), runtime)
    original = (
        onnxruntime(path.with_stem(case.original), runtime.threads) if case.original else None
    )
    plain = None if case.optimised else onnxruntime(path, runtime.threads, optimised=False)
    distances = []
    for (_, outputs, _), (inputs, expected, _) in islice(zip(ours, theirs), CHECKED_CALLS):
        if original:
            exact = original(inputs)
            distances.append(case.distance(outputs, exact) / case.distance(expected, exact))
        else:
            distances.append(case.distance(outputs, plain(inputs) if plain else expected))
    return sum(distances) / len(distances)


def mean_distance_by_rounding(case: Case, path: Path, runtime: kr.Runtime) -> float:
    """Compare the outputs of the first few calls, and all that is rounded on the way."""
    model = onnx.load(path.with_stem(case.proxy or case.file))
    exposed = roundings.exposed(roundings.with_float_states(model))
    theirs = onnxruntime(exposed.SerializeToString(), runtime.threads)
    distances = []
    for inputs in islice(STREAMS[case.file](0), CHECKED_CALLS):
        expected = theirs(inputs)
        resumed, given = roundings.resumed(model, expected)
        outputs = keirin.onnx.load(resumed, runtime)(inputs | given)
        distances.append(case.distance(outputs, expected))
    return sum(distances) / len(distances)


def speed_cells(case: Case, path: Path, runtime: kr.Runtime, seconds: float) -> list[str]:
    """Check a model, and then time it."""
    distance = (mean_distance_by_rounding if case.by_rounding else mean_distance)(
        case, path, runtime
    )
    if not distance <= case.tolerance:
        raise ValueError(f"it is {distance:.2g} from ONNX Runtime, over the limit {case.tolerance}")
    sides = [(call[-1] for call in side) for side in calls_of_both(case, path, runtime)]
    for side in sides:
        next(side)  # The first call packs the weights.
    turns = turns_of([partial(mean_of_next, side, case.calls) for side in sides], seconds)
    ours, theirs = zip(*turns)
    return [
        *(f"{1e3 * median(times):.2f}" for times in (ours, theirs)),
        ratio_text(ratio_of(theirs, ours)),
        f"{distance:.2g}",
    ]


def new_shape_seconds(load: Callable[[], Run]) -> tuple[float, float]:
    """Return the time of a repeated call of about 16 tokens, and what a new shape adds to it."""
    repeated, added = [], []
    for seed in range(NEW_SHAPE_LOADS):
        run = load()
        time.sleep(PARKING_SECONDS)
        list(timed_calls(run, sentences(seed, 24, 26)))  # The first call packs the weights.
        for inputs in sentences(seed, 11, 21):
            first, *others = (timed(run, inputs)[1] for _ in range(1 + REPEATS))
            repeated.append(median(others))
            added.append(first - repeated[-1])
    return median(repeated), median(added)


def new_shape_cells(path: Path, runtime: kr.Runtime) -> list[str]:
    run, added = new_shape_seconds(lambda: keirin.onnx.load(path, runtime))
    peer_run, peer_added = new_shape_seconds(lambda: onnxruntime(path, runtime.threads))
    shares = added / run, peer_added / peer_run
    return [f"{1e3 * run:.2f}", f"{1e3 * added:.3f}", *(f"{share:.1%}" for share in shares)]


def cold_start_cells(path: Path, runtime: kr.Runtime) -> list[str]:
    inputs = next(STREAMS[path.stem](0))
    turns = [cold_starts(path, runtime.threads, inputs) for _ in range(COLD_STARTS)]
    sides = list(zip(*turns))
    return [
        *(f"{median(start.seconds for start in side):.2f}" for side in sides),
        *(f"{median(start.mebibytes for start in side):.0f}" for side in sides),
    ]


def main() -> None:
    """Measure, print the tables, and write the page. Fail if a model is refused or disagrees."""
    options = parse_options(__doc__, seconds=1)
    runtime = kr.Runtime(threads=options.threads, store="")
    cases = {case.file: case for case in CASES}
    tables, failures = [], []

    def add_table(
        headings: Sequence[str], names: Sequence[str], cells_of: Callable[[Path], list[str]]
    ) -> None:
        rows = []
        for name in filter(re.compile(options.only).search, names):
            try:
                rows.append([name, *cells_of(options.folder / f"{name.split(',')[0]}.onnx")])
            except (kr.Error, ValueError) as error:
                failures.append(f"{name}: {error}")
        if rows:
            tables.append(markdown_table(("Model", *headings), rows))

    add_table(
        ("Keirin (ms)", "ONNX Runtime (ms)", "Ratio", "Distance"),
        list(cases),
        lambda path: speed_cells(cases[path.stem], path, runtime, options.seconds),
    )
    add_table(
        ("Repeated call (ms)", "A new shape adds (ms)", "Share", "ONNX Runtime's"),
        ("minilm, new shape", "minilm-int8, new shape"),
        lambda path: new_shape_cells(path, runtime),
    )
    add_table(
        ("Load and first call (s)", "ONNX Runtime's", "Peak memory (MiB)", "ONNX Runtime's"),
        ("vit, cold start", "smollm2, cold start"),
        lambda path: cold_start_cells(path, runtime),
    )
    if not tables and not failures:
        sys.exit(f"no model's name matches {options.only}")
    machine = machine_of(runtime)
    publish(machine, "changing inputs", "\n\n".join(tables), write=not (options.only or failures))
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
