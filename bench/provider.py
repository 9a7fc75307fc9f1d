"""Time models in ONNX Runtime with Keirin as its provider, beside each of the two alone."""

from __future__ import annotations

import re
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import keirin as kr
import onnx
import onnxruntime
from cold_start import PROVIDER, cold_starts
from keirin.onnx import peers
from keirin.onnx.measuring import ratio_of, timed_turns
from model_options import machine_of, parse_options
from models import CASES, ROUNDS, Case, checked_error
from onnx import helper
from page import markdown_table, publish, ratio_text

HEADINGS = (
    "Model",
    "With the provider (ms)",
    "Ratio to `keirin.onnx`",
    "Ratio to plain ONNX Runtime",
    "Load and first call (s); plain",
    "Peak memory (MiB); plain",
)
INTERRUPTED = ("ResNet-50", "MobileNetV2", "MiniLM, 16 tokens")


def provided(path: Path, threads: int) -> peers.Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return peers.run_of(kr.onnxruntime.session(path, options, store="none"))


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


def cells_of(case: Case, path: Path, whole: Path, runtime: kr.Runtime, seconds: float) -> list[str]:
    """`whole` is the file without any interruption, which is what `keirin.onnx` gets."""
    model = kr.onnx.load(whole, runtime)
    inputs = kr.sample_inputs(model.inputs, case.sizes)
    runs = provided(path, runtime.threads), model, peers.onnxruntime(path, runtime.threads)
    checked_error(whole, inputs, runs[0](inputs), runs[2](inputs))
    ours, *others = timed_turns([partial(run, inputs) for run in runs], seconds, ROUNDS)
    starts = cold_starts(path, runtime.threads, inputs, PROVIDER)
    return [
        case.name + ", interrupted" * (path != whole),
        f"{1e3 * median(ours):.2f}",
        *(ratio_text(ratio_of(theirs, ours)) for theirs in others),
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
    machine = machine_of(runtime)
    publish(machine, "ONNX Runtime", markdown_table(HEADINGS, rows), write=not options.only)


if __name__ == "__main__":
    main()
