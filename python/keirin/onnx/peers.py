"""Other runtimes to compare with, each at its best in f32. Their packages are optional."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .model import Array

Run = Callable[[Mapping[str, Array]], dict[str, Array]]


def run_of(session: Any) -> Run:
    """Calls a session of ONNX Runtime as a model is called."""
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs)))


def onnxruntime(model: str | os.PathLike[str] | bytes, threads: int, optimised: bool = True) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    package = importlib.import_module("onnxruntime")
    package.disable_telemetry_events()
    options = package.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Errors only.
    if not optimised:
        options.graph_optimization_level = package.GraphOptimizationLevel.ORT_DISABLE_ALL
    return run_of(package.InferenceSession(os.fspath(model), options, ["CPUExecutionProvider"]))


def openvino(path: str | os.PathLike[str], threads: int) -> Run:
    """Compiles for the shapes of each call's inputs, since dynamic ones would slow it."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("openvino_telemetry", None)  # It then does without.
    core = importlib.import_module("openvino").Core()
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,  # It would pin the calling thread, which the others share.
    }
    model = core.read_model(os.fspath(path))
    requests = {}

    def run(inputs: Mapping[str, Array]) -> dict[str, Array]:
        shapes = tuple((name, array.shape) for name, array in inputs.items())
        if shapes not in requests:
            model.reshape({name: list(shape) for name, shape in shapes})
            requests[shapes] = core.compile_model(model, "CPU", config).create_infer_request()
        results = requests[shapes].infer(dict(inputs), share_inputs=True)
        return {name: array for port, array in results.items() for name in port.get_names()}

    return run


PEERS: dict[str, Callable[[str | os.PathLike[str], int], Run]] = {
    "onnxruntime": onnxruntime,
    "openvino": openvino,
}
