"""Sessions of ONNX Runtime with and without Keirin as their provider."""

import json
from collections import Counter
from pathlib import Path

import keirin as kr
import onnxruntime as ort
import pytest

KEIRIN = kr.onnxruntime.get_ep_name()
needs_the_provider = pytest.mark.skipif(
    b"ReleaseEpFactory" not in Path(kr.onnxruntime.get_library_path()).read_bytes(),
    reason="the library was built without ONNX Runtime's headers",
)


def options_with(threads=2, fallback=True):
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not fallback)))
    return options


def provided(model, fallback=False, **provider_options):
    options = options_with(fallback=fallback)
    return kr.onnxruntime.session(model.SerializeToString(), options, **provider_options)


def plain(model):
    """Without the optimiser, which may round activations to bytes."""
    options = options_with()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def profiled_run(model, inputs, folder):
    """Return the outputs, and how often each of ONNX Runtime's operators ran, and Keirin."""
    options = options_with()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    session = kr.onnxruntime.session(model.SerializeToString(), options)
    outputs = session.run(None, inputs)
    events = [each["args"] for each in json.loads(Path(session.end_profiling()).read_text())]
    return outputs, Counter(
        KEIRIN if each["provider"] == KEIRIN else each["op_name"]
        for each in events
        if "provider" in each
    )
