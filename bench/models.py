"""Time whole models beside ONNX Runtime and OpenVINO, and write this CPU's section for them."""

from __future__ import annotations

import re
import timeit
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import keirin as kr
import numpy as np
from cold_start import cold_starts
from keirin.onnx import Model, load
from keirin.onnx.measuring import best_seconds, difference
from keirin.onnx.peers import PEERS, Run
from model_options import parse_options
from page import markdown_table, publish, ratio_text
from suites import Machine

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
# A shared machine has quiet spells of a second or two, and each side should meet one.
ROUNDS = 20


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


def cells_of(case: Case, folder: Path, runtime: kr.Runtime, seconds: float) -> list[str]:
    """Measure one model, and return its cell under each heading."""
    path = folder / f"{case.file}.onnx"
    model = load(path, runtime)
    inputs = kr.sample_inputs(model.inputs, case.sizes)
    runs: dict[str, Run] = {"keirin": model}
    runs.update({name: peer(path, runtime.threads) for name, peer in PEERS.items()})
    results = {name: run(inputs) for name, run in runs.items()}
    error = f"{difference(results['keirin'], results['onnxruntime']):.0e}"
    if (floats := case.file.removesuffix("-int8")) != case.file:
        exact = PEERS["onnxruntime"](path.with_stem(floats), runtime.threads)(inputs)
        errors = [difference(results[name], exact) for name in ("keirin", "onnxruntime")]
        error = "from f32: {:.3f}; ONNX Runtime {:.3f}".format(*errors)
    sides = {name: partial(run, inputs) for name, run in runs.items()}
    ours, *theirs = best_seconds(sides, seconds, ROUNDS).values()
    return [
        case.name,
        *(f"{1e3 * each:.2f}" for each in (ours, *theirs)),
        ratio_text(min(theirs) / ours),
        error,
        f"{1e3 * new_shape_seconds(model, case):.1f}",
        "; ".join(f"{each.mebibytes:.0f}" for each in cold_starts(path, runtime.threads, inputs)),
    ]


def main() -> None:
    """Measure, print the table, and write the page."""
    options = parse_options(__doc__, seconds=2)
    runtime = kr.Runtime(threads=options.threads, store="")
    cases = [case for case in CASES if re.search(options.only, case.name)]
    rows = [cells_of(case, options.folder, runtime, options.seconds) for case in cases]
    machine = Machine(runtime.device.model, runtime.device.instruction_set, runtime.threads)
    publish(machine, "models", markdown_table(HEADINGS, rows), write=not options.only)


if __name__ == "__main__":
    main()
