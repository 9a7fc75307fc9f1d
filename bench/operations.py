"""Time single operators beside ONNX Runtime, and write this CPU's section for them."""

from __future__ import annotations

import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import keirin as kr
import numpy as np
import onnx
from keirin.onnx.measuring import difference, ratio_of, timed_turns
from keirin.onnx.model import Array
from keirin.onnx.peers import onnxruntime
from model_options import machine_of, parse_options
from onnx import helper, numpy_helper
from page import markdown_table, publish, ratio_text

HEADINGS = ("Operator", "Keirin (ms)", "ONNX Runtime (ms)", "Ratio", "Difference", "Plan (ms)")
TURNS = 9
TOLERANCE = 1e-4
OPSET = 20
IR_VERSION = 9

random = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    """A model of one node, whose operands are its inputs and then its constants."""

    name: str
    operator: str
    inputs: list[Array]
    constants: list[Array] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1


def floats(*dims: int, deviation: float = 1) -> Array:
    """Draw from a normal distribution."""
    return random.normal(0, deviation, dims).astype(np.float32)


def scatter_add(width: int) -> Case:
    """Add 4,000 rows, of which 400 go where another does."""
    distinct = random.choice(8000, 3600, replace=False)
    rows = random.permutation(np.concatenate([distinct, random.choice(distinct, 400)]))
    inputs = [floats(8000, width), rows[:, None], floats(4000, width)]
    return Case(
        f"Scatter-add, 4,000 rows of {width}", "ScatterND", inputs, [], {"reduction": "add"}
    )


def lstm(steps: int, batch: int, units: int, directions: int = 1) -> Case:
    """Make a layer with as many inputs as units."""
    weights = [floats(directions, 4 * units, units, deviation=units**-0.5) for _ in range(2)]
    return Case(
        f"LSTM, {steps:,} steps, batch {batch}, {units} units" + ", both ways" * (directions - 1),
        "LSTM",
        [floats(steps, batch, units)],
        [*weights, floats(directions, 8 * units)],
        {"hidden_size": units, "direction": ["forward", "bidirectional"][directions - 1]},
    )


def selections() -> Iterator[Case]:
    """Yield top-k on hard orders, on short rows and across planes, and argmax."""
    rising = np.arange(150_000, dtype=np.float32)[None]
    for name, x, k in (
        ("150,000 that rise", rising, 50),
        ("150,000 that are equal", 0 * rising, 50),
        ("8, 4,096 rows", floats(4096, 8), 2),
        ("64, 4,096 rows", floats(4096, 64), 2),
        ("the middle of 8x1000x256", floats(8, 1000, 256), 20),
    ):
        yield Case(f"Top {k} of {name}", "TopK", [x], [np.array([k])], {"axis": 1}, outputs=2)
    yield Case("Argmax of 150,000", "ArgMax", [floats(1, 150_000)], [], {"axis": 1})
    yield Case(
        "Argmax of 21 planes of 256x256", "ArgMax", [floats(1, 21, 256, 256)], [], {"axis": 1}
    )


def samplings() -> Iterator[Case]:
    """Yield Mask R-CNN's boxes, warps that move each pixel a little, and an upscaling."""
    centres = random.uniform(0, (1088, 800), (1000, 2))
    halves = 8 * 10 ** random.uniform(0, 1, (1000, 2))
    boxes = np.hstack([centres - halves, centres + halves]).astype(np.float32)
    yield Case(
        "RoI align, 1,000 boxes of 256x200x272",
        "RoiAlign",
        [floats(1, 256, 200, 272), boxes, np.zeros(1000, np.int64)],
        attributes={
            "output_height": 7,
            "output_width": 7,
            "sampling_ratio": 2,
            "spatial_scale": 0.25,
        },
    )
    for channels, side in ((64, 128), (3, 512)):
        line = np.linspace(-1, 1, side, dtype=np.float32)
        grid = np.stack(np.meshgrid(line, line), -1) + floats(1, side, side, 2, deviation=2 / side)
        image = floats(1, channels, side, side)
        yield Case(f"Grid sample, {channels}x{side}x{side}", "GridSample", [image, grid])
    twice = [floats(0), np.array([1, 1, 2, 2], np.float32)]
    image = floats(1, 64, 128, 128)
    yield Case("Cubic 2x upscale, 64x128x128", "Resize", [image], twice, {"mode": "cubic"})


def cases() -> Iterator[Case]:
    """Yield each case."""
    for k, length in ((50, 150_000), (300, 672_000), (500_000, 500_000)):
        yield Case(
            f"Top {k:,} of {length:,}", "TopK", [floats(1, length)], [np.array([k])], outputs=2
        )
    yield from selections()
    integers = random.integers(-1000, 1000, 10**6)
    yield Case("Running sum, 1,000,000 int64", "CumSum", [integers], [np.array(0)])
    yield Case(
        "Running sum, middle of 1x100000x9", "CumSum", [floats(1, 100_000, 9)], [np.array(1)]
    )
    yield from map(scatter_add, (64, 768))
    picks = [floats(12, 256, 512), random.integers(0, 512, (12, 256, 256))]
    yield Case("Gather of 12x256x256 elements", "GatherElements", picks, [], {"axis": 2})
    for units in (64, 128, 256, 512):
        yield lstm(2000, 1, units)
    yield lstm(2000, 1, 256, directions=2)
    yield lstm(100, 32, 256)
    yield lstm(25, 32, 1024)
    yield from samplings()


def model_of(case: Case) -> onnx.ModelProto:
    """Return the model, whose inputs are named by their positions."""
    names = [str(position) for position in range(len(case.inputs) + len(case.constants))]
    outputs = [f"y{position}" for position in range(case.outputs)]
    graph = helper.make_graph(
        [helper.make_node(case.operator, names, outputs, **case.attributes)],
        case.operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in zip(names, case.inputs)
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        list(map(numpy_helper.from_array, case.constants, names[len(case.inputs) :])),
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    return onnx.shape_inference.infer_shapes(model)


def cells_of(case: Case, runtime: kr.Runtime, seconds: float) -> list[str]:
    """Measure one case, and return its cell under each heading."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model_of(case), file.name)
        ours, theirs = kr.onnx.load(file.name, runtime), onnxruntime(file.name, runtime.threads)
        alone = onnxruntime(file.name, 1)  # On more threads, its scatter loses colliding updates.
    inputs = {str(position): x for position, x in enumerate(case.inputs)}
    start = time.perf_counter()
    ours(inputs)
    first = time.perf_counter()
    ours(inputs)
    planning = max((first - start) - (time.perf_counter() - first), 0)
    error = difference(ours(inputs), alone(inputs))
    if not error <= TOLERANCE:
        sys.exit(f"{case.name} is {error:.2g} from ONNX Runtime")
    own, peer = timed_turns([partial(ours, inputs), partial(theirs, inputs)], seconds, TURNS)
    return [
        case.name,
        *(f"{1e3 * statistics.median(times):.3f}" for times in (own, peer)),
        ratio_text(ratio_of(peer, own)),
        f"{error:.0e}",
        f"{1e3 * planning:.1f}",
    ]


def main() -> None:
    """Measure, print the table, and write the page."""
    options = parse_options(__doc__, seconds=0.5, takes_folder=False)
    runtime = kr.Runtime(threads=options.threads, store="")
    chosen = (case for case in cases() if re.search(options.only, case.name))
    rows = [cells_of(case, runtime, options.seconds) for case in chosen]
    machine = machine_of(runtime)
    publish(machine, "operators", markdown_table(HEADINGS, rows), write=not options.only)


if __name__ == "__main__":
    main()
