"""Keirin in a Python process: threads, signals, forks, imports and exit."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keirin as kr
import numpy as np
import pytest

PACKAGE = Path(kr.__file__).parent


def python(*arguments):
    result = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=300, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def product(size):
    graph = kr.Graph()
    x = graph.input("x", kr.f32, (size, size))
    graph.output("y", x @ x)
    return graph


@pytest.fixture
def no_forced_switches():
    """Lets another thread run only when this one gives up the GIL of its own accord."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("what", ["run", "plan", "model"])
def test_other_threads_go_on_meanwhile(runtime, no_forced_switches, what):
    graph = product(256)
    plan = runtime.plan(graph)
    arrays = {name: np.ones((256, 256), np.float32) for name in "xy"}
    ports = [[kr.ModelPort(name, kr.f32)] for name in "xy"]
    model = kr.Model(*ports, lambda trace: trace.inputs[0] @ trace.inputs[0])
    work = {
        "run": lambda: plan.run(arrays),
        "plan": lambda: runtime.plan(graph),
        "model": lambda: model({"x": arrays["x"]}),
    }[what]
    gate, has_run = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: gate.wait() and has_run.set())
    other.start()
    gate.set()
    for _ in range(100_000):
        work()
        if has_run.is_set():
            break
    assert has_run.is_set()
    other.join()


def test_threads_share_a_runtime_and_its_plans(runtime):
    graph = product(64)

    def square(value):
        return runtime.plan(graph)({"x": np.full((64, 64), value, np.float32)})["y"]

    with ThreadPoolExecutor(4) as pool:
        for value, y in enumerate(pool.map(square, range(32))):
            assert (y == 64 * value * value).all()


def test_ctrl_c_stops_tuning(no_forced_switches, tmp_path):
    store = tmp_path / "store.sqlite"
    runtime, graph = kr.Runtime(store=store), product(1024)
    gate = threading.Event()
    presser = threading.Thread(target=lambda: gate.wait() and os.kill(os.getpid(), signal.SIGINT))
    presser.start()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        gate.set()
        runtime.plan(graph, effort=kr.Effort.exhaustive)
    signal.signal(signal.SIGINT, handler)
    presser.join()
    assert kr.Store(store).races() == [], "the race ran to its end"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_uses_its_parents_plans_and_runtime(runtime):
    ones = np.ones((256, 256), np.float32)
    plan = runtime.plan(product(256))
    plan({"x": ones})
    if (child := os.fork()) == 0:
        status = 1
        try:
            new = runtime.plan(product(128))({"x": ones[:128, :128].copy()})
            status = int((plan({"x": ones})["y"] != 256).any() or (new["y"] != 128).any())
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_exit_is_silent_whatever_is_still_alive():
    script = """
import sys, threading, numpy as np, keirin as kr
runtime = kr.Runtime(log=lambda *_: runtime)
graph = kr.Graph()
graph.output("y", kr.relu(graph.constant("c", kr.Constant(np.ones(9, "f4"), copy=False))))
plan = runtime.plan(graph)
ports = [[kr.ModelPort(name, kr.f32, ["n"])] for name in "xy"]
model = kr.Model(*ports, lambda trace: trace.inputs[0] + int(trace.inputs[0].shape[0]))
def run_forever():
    for size in range(10**9):
        plan({})
        model({"x": np.ones(size, "f4")})
def load_forever():
    while True:
        kr.onnx.load(sys.argv[1])({"x": np.ones((1, 3), "f4")})
kr.onnx.load(sys.argv[1])
for work in run_forever, load_forever:
    threading.Thread(target=work, daemon=True).start()
plan({})
"""
    python("-c", script, Path(__file__).parents[2] / "examples/scale.onnx")


def test_only_the_backend_needs_the_onnx_package():
    script = """
import sys, numpy as np, keirin as kr
assert kr.onnx.load(sys.argv[1])({"x": np.float32([[1, 1, 1]])})["sums"] == 6
assert not {"onnx", "google", "ml_dtypes"} & set(sys.modules)
assert kr.onnx.Backend.supports_device("CPU")
"""
    python("-c", script, Path(__file__).parents[2] / "examples/scale.onnx")


def test_the_package_runs_the_program():
    assert "failed:0" in python("-m", "keirin", "bench", "--softmax", "3x100")


def test_the_stubs_are_those_of_the_bindings(tmp_path):
    stubs = tmp_path / "_core.pyi"
    python("-m", "nanobind.stubgen", "--module", "keirin._core", "--output-file", stubs)
    assert stubs.read_text() == (PACKAGE / "_core.pyi").read_text(), "run `make stubs`"
