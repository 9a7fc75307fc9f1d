"""Time whole models beside ONNX Runtime and OpenVINO, and write this CPU's section for them."""

from __future__ import annotations

import re
import sys
import timeit
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import keirin as kr
import numpy as np
from cold_start import cold_starts
from keirin.onnx import Model, load
from keirin.onnx.measuring import difference, ratio_of, timed_turns
from keirin.onnx.peers import PEERS, Run
from model_inputs import Arrays
from model_options import machine_of, parse_options
from page import markdown_table, publish, ratio_text, title_of, write_chart

HEADINGS = (
    "Model",
    "Keirin (ms)",
    "ONNX Runtime (ms)",
    "OpenVINO (ms)",
    "Ratio to the faster",
    "Difference",
    "New shape (ms)",
    "Peak memory (MiB); ONNX Runtime's",
)
NEW_SHAPES = 5
ROUNDS = 21
TOLERANCE = 1e-4
# How many times as far from the f32 model as ONNX Runtime's an int8 result may be. Each rounding
# to bytes amplifies the last bits, so two right results differ.
INT8_TOLERANCE = 1.5


@dataclass(frozen=True)
class Case:
    """A file of bench/export_models.py, at batch 1."""

    name: str
    file: str
    growing: str = "batch"  # The dimension that gives new shapes.
    sizes: dict[str, list[int]] = field(default_factory=dict)


CASES = (
    Case("ResNet-50", "resnet50"),
    Case("ResNet-50, int8", "resnet50-int8"),
    Case("MobileNetV2", "mobilenet-v2"),
    Case("EfficientNet-B0", "efficientnet-b0"),
    Case("ConvNeXt-T", "convnext-tiny"),
    Case("U-Net", "unet"),
    Case("MiniLM, 16 tokens", "minilm", "sequence_length", {"sequence_length": [16]}),
    Case("MiniLM, 128 tokens", "minilm", "sequence_length", {"sequence_length": [128]}),
    Case("ViT-B/16", "vit"),
    Case("DistilGPT2, 64 tokens", "distilgpt2", "sequence", {"sequence": [64]}),
)


def new_shape_seconds(model: Model, case: Case) -> float:
    """Return the median of what a first call takes beyond a second, for the next few sizes."""
    times = []
    for step in range(1, NEW_SHAPES + 1):
        size = case.sizes.get(case.growing, [1])[0] + step
        inputs = kr.sample_inputs(model.inputs, {case.growing: [size]})
        first, second = timeit.repeat(partial(model, inputs), repeat=2, number=1)
        times.append(first - second)
    return max(float(np.median(times)), 0)


def checked_error(path: Path, inputs: Arrays, ours: Arrays, theirs: Arrays) -> str:
    """Describe how far our outputs are from ONNX Runtime's, and exit if that is too far."""
    error, limit = difference(ours, theirs), TOLERANCE
    text = f"{error:.0e}"
    if path.stem.endswith("-int8"):
        exact = PEERS["onnxruntime"](path.with_stem(path.stem.removesuffix("-int8")), 0)(inputs)
        error, peer_error = difference(ours, exact), difference(theirs, exact)
        text = f"from f32: {error:.3f}; ONNX Runtime {peer_error:.3f}"
        limit = INT8_TOLERANCE * peer_error
    if not error <= limit:
        sys.exit(f"{path.name} differs too much: {text}")
    return text


def measure(
    case: Case, folder: Path, runtime: kr.Runtime, seconds: float
) -> tuple[float, list[str]]:
    """Return a model's ratio to the faster peer, and its cell under each heading."""
    path = folder / f"{case.file}.onnx"
    model = load(path, runtime)
    inputs = kr.sample_inputs(model.inputs, case.sizes)
    runs: dict[str, Run] = {"keirin": model}
    runs.update({name: peer(path, runtime.threads) for name, peer in PEERS.items()})
    results = {name: run(inputs) for name, run in runs.items()}
    error = checked_error(path, inputs, results["keirin"], results["onnxruntime"])
    ours, *peers = timed_turns([partial(run, inputs) for run in runs.values()], seconds, ROUNDS)
    ratio = min(ratio_of(theirs, ours) for theirs in peers)
    return ratio, [
        case.name,
        *(f"{1e3 * np.median(times):.2f}" for times in (ours, *peers)),
        ratio_text(ratio),
        error,
        f"{1e3 * new_shape_seconds(model, case):.1f}",
        "; ".join(f"{each.mebibytes:.0f}" for each in cold_starts(path, runtime.threads, inputs)),
    ]


def main() -> None:
    """Measure, print the table, and write the page."""
    options = parse_options(__doc__, seconds=2)
    runtime = kr.Runtime(threads=options.threads, store="")
    cases = [case for case in CASES if re.search(options.only, case.name)]
    results = {case.name: measure(case, options.folder, runtime, options.seconds) for case in cases}
    machine = machine_of(runtime)
    report = markdown_table(HEADINGS, [cells for _, cells in results.values()])
    if not options.only:
        bars = [(name, ratio) for name, (ratio, _) in results.items()]
        peer = "the faster of ONNX Runtime and OpenVINO"
        report = f"{write_chart(f'{title_of(machine)}: models', peer, bars)}\n\n{report}"
    publish(machine, "models", report, write=not options.only)


if __name__ == "__main__":
    main()
