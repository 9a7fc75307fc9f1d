"""The time and the memory that a new process needs to load a model and run it once."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from model_inputs import Arrays

# Each side's process imports only what that side needs, and the imports are not timed.
KEIRIN = (
    "keirin.onnx",
    "runtime = keirin.Runtime(threads=threads, store=''); "
    "model = keirin.onnx.load(path, runtime); model(inputs)",
)
OPTIONS = "options = ort.SessionOptions(); options.intra_op_num_threads = threads; "
ONNX_RUNTIME = (
    "onnxruntime as ort",
    OPTIONS + "session = ort.InferenceSession(path, options); session.run(None, inputs)",
)
PROVIDER = (
    "onnxruntime as ort, keirin.onnxruntime",
    OPTIONS + "session = keirin.onnxruntime.session(path, options, store='none'); "
    "session.run(None, inputs)",
)
SCRIPT = """
import sys, time, numpy, {}
path, threads, inputs = sys.argv[1], int(sys.argv[2]), dict(numpy.load(sys.argv[3]))
start = time.perf_counter()
{}
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class ColdStart(NamedTuple):
    seconds: float
    mebibytes: float  # The peak of resident memory.


def cold_starts(
    path: Path, threads: int, inputs: Arrays, ours: tuple[str, str] = KEIRIN
) -> list[ColdStart]:
    """Return ours and ONNX Runtime's."""
    starts = []
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, allow_pickle=False, **inputs)
        for side in (ours, ONNX_RUNTIME):
            arguments = ["-c", SCRIPT.format(*side), str(path), str(threads), file.name]
            seconds, kibibytes = subprocess.check_output([sys.executable, *arguments]).split()
            starts.append(ColdStart(float(seconds), int(kibibytes) / 1024))
    return starts
