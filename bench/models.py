"""Time whole models beside ONNX Runtime and OpenVINO, and write this CPU's section for them."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import keirin as kr
import numpy as np
from keirin.onnx import Model, load
from keirin.onnx.measuring import best_seconds, difference, sample_inputs
from keirin.onnx.peers import PEERS, Run
from keirin.onnx.values import Array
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

# Each side's process imports only what that side needs.
LOADERS = (
    "import keirin.onnx; run = keirin.onnx.load(path, keirin.Runtime(threads=threads))",
    "import onnxruntime as ort; options = ort.SessionOptions(); "
    "options.intra_op_num_threads = threads; session = ort.InferenceSession(path, options); "
    "run = lambda inputs: session.run(None, inputs)",
)
PEAK_MEMORY = """
import sys, numpy
path, threads, inputs = sys.argv[1], int(sys.argv[2]), dict(numpy.load(sys.argv[3]))
{loader}
run(inputs)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@dataclass(frozen=True)
class Case:
    """A file of bench/export_models.py, at batch 1."""

    name: str
    file: str
    growing: str = "batch"  # The dimension that gives new shapes.
    sizes: dict[str, int] = field(default_factory=dict)


CASES = (
    Case("ResNet-50", "resnet50"),
    Case("ResNet-50, int8", "resnet50-int8"),
    Case("MobileNetV2", "mobilenet-v2"),
    Case("U-Net", "unet"),
    Case("MiniLM, 16 tokens", "minilm", "sequence_length", {"sequence_length": 16}),
    Case("MiniLM, 128 tokens", "minilm", "sequence_length", {"sequence_length": 128}),
    Case("ViT-B/16", "vit"),
    Case("DistilGPT2, 64 tokens", "distilgpt2", "sequence", {"sequence": 64}),
)


def peak_mebibytes(path: Path, threads: int, inputs: dict[str, Array]) -> list[float]:
    """Return the peak resident memory of loading and running once, ours and ONNX Runtime's."""
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, allow_pickle=False, **inputs)
        arguments = [str(path), str(threads), file.name]
        scripts = [PEAK_MEMORY.format(loader=loader) for loader in LOADERS]
        return [
            int(subprocess.check_output([sys.executable, "-c", script, *arguments])) / 1024
            for script in scripts
        ]


def new_shape_seconds(model: Model, case: Case) -> float:
    """Return the median time to plan for each of the next few sizes."""
    times = []
    for step in range(1, NEW_SHAPES + 1):
        size = case.sizes.get(case.growing, 1) + step
        inputs = sample_inputs(model.inputs, {case.growing: size})
        start = time.perf_counter()
        model.plan(inputs)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def cells_of(case: Case, folder: Path, runtime: kr.Runtime, seconds: float) -> list[str]:
    """Measure one model, and return its cell under each heading."""
    path = folder / f"{case.file}.onnx"
    model = load(path, runtime)
    inputs = sample_inputs(model.inputs, case.sizes)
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
        "{:.0f}; {:.0f}".format(*peak_mebibytes(path, runtime.threads, inputs)),
    ]


def main() -> None:
    """Measure, print the table, and write the page."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="where bench/export_models.py wrote the models")
    add("--only", metavar="REGEX", default="", help="time only these, and do not write the page")
    add("--seconds", type=float, default=2, help="to time each side for (%(default)s)")
    add("--threads", type=int, default=0, help="by default one for each core")
    options = parser.parse_args()

    runtime = kr.Runtime(threads=options.threads, store="")
    cases = [case for case in CASES if re.search(options.only, case.name)]
    rows = [cells_of(case, options.folder, runtime, options.seconds) for case in cases]
    machine = Machine(runtime.device.model, runtime.device.instruction_set, runtime.threads)
    publish(machine, "models", markdown_table(HEADINGS, rows), write=not options.only)


if __name__ == "__main__":
    main()
