"""Time models in ONNX Runtime with Keirin as its provider, beside each of the two alone."""

from __future__ import annotations

import re
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import keirin as kr
import onnx
import onnxruntime
from cold_start import PROVIDER, cold_starts
from keirin.onnx import peers
from keirin.onnx.measuring import difference
from model_inputs import Arrays
from model_options import parse_options
from models import CASES, Case
from onnx import helper
from page import markdown_table, publish, ratio_text
from suites import Machine
from turns import turns_of

HEADINGS = (
    "Model",
    "With the provider (ms)",
    "Ratio to `keirin.onnx`",
    "Ratio to plain ONNX Runtime",
    "Load and first call (s); plain",
    "Peak memory (MiB); plain",
)
INTERRUPTED = ("ResNet-50", "MobileNetV2", "MiniLM, 16 tokens")
TURN_SECONDS = 0.1
FEWEST_TURNS = 11
TOLERANCE = 1e-4


def provided(path: Path, threads: int) -> peers.Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = kr.onnxruntime.session(path, options, store="none")
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs)))


def interrupt(path: Path, folder: Path) -> Path:
    """Save a copy in which the middle `Add` gives its result to an operator that Keirin lacks."""
    model = onnx.load(path)
    nodes = model.graph.node
    sums = [index for index, node in enumerate(nodes) if node.op_type == "Add"]
    middle = sums[len(sums) // 2]
    name, nodes[middle].output[0] = nodes[middle].output[0], "interrupted"
    scaler = helper.make_node("Scaler", ["interrupted"], [name], domain="ai.onnx.ml")
    scaler.attribute.extend(map(helper.make_attribute, ("offset", "scale"), ([0.0], [1.0])))
    nodes.insert(middle + 1, scaler)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    onnx.save(model, folder / path.name)
    return folder / path.name


def timer(run: peers.Run, inputs: Arrays) -> Callable[[], float]:
    """A turn gives the fastest of its calls."""
    call = partial(run, inputs)
    calls = max(2, round(TURN_SECONDS / min(timeit.repeat(call, repeat=2, number=1))))
    return lambda: min(timeit.repeat(call, repeat=calls, number=1))


def cells_of(case: Case, path: Path, whole: Path, runtime: kr.Runtime, seconds: float) -> list[str]:
    """`whole` is the file without any interruption, which is what `keirin.onnx` gets."""
    model = kr.onnx.load(whole, runtime)
    inputs = kr.sample_inputs(model.inputs, case.sizes)
    runs = provided(path, runtime.threads), model, peers.onnxruntime(path, runtime.threads)
    # Rounding to bytes amplifies the last bits, which ONNX Runtime's own rewriting changes.
    if "int8" not in case.file and not difference(runs[0](inputs), runs[2](inputs)) <= TOLERANCE:
        sys.exit(f"{case.name} differs from plain ONNX Runtime's")
    turns = turns_of([timer(run, inputs) for run in runs], seconds, FEWEST_TURNS)
    starts = cold_starts(path, runtime.threads, inputs, PROVIDER)
    return [
        case.name + ", interrupted" * (path != whole),
        f"{1e3 * median(turn[0] for turn in turns):.2f}",
        *(ratio_text(median(turn[side] / turn[0] for turn in turns)) for side in (1, 2)),
        "; ".join(f"{each.seconds:.2f}" for each in starts),
        "; ".join(f"{each.mebibytes:.0f}" for each in starts),
    ]


def main() -> None:
    """Measure, print the table, and write the page."""
    options = parse_options(__doc__, seconds=2)
    runtime = kr.Runtime(threads=options.threads, store="")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for case in (case for case in CASES if re.search(options.only, case.name)):
            whole = options.folder / f"{case.file}.onnx"
            paths = [whole, interrupt(whole, Path(folder))] if case.name in INTERRUPTED else [whole]
            rows += [cells_of(case, path, whole, runtime, options.seconds) for path in paths]
    machine = Machine(runtime.device.model, runtime.device.instruction_set, runtime.threads)
    publish(machine, "ONNX Runtime", markdown_table(HEADINGS, rows), write=not options.only)


if __name__ == "__main__":
    main()
