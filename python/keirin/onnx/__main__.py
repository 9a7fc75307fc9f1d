"""Times and explains an ONNX model, and compares it with other runtimes."""

from __future__ import annotations

import argparse
import math
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

import keirin as kr

from .measuring import difference, ratio_of, timed_turns
from .model import Array, Model, load
from .peers import PEERS, Run

# Of which the fastest is shown.
PROFILED_RUNS = 10


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return _report(options)
    except (kr.Error, OSError, ImportError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m keirin.onnx", description=__doc__)
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.onnx")
    add(
        "--shape",
        type=shape,
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="of a dynamic dimension (batch=8) or of an input (x=8x3x224x224); may be repeated",
    )
    add("--threads", type=int, default=0, help="by default one for each core")
    add("--effort", choices=list(kr.Effort.__members__), default="heuristic")
    add("--seconds", type=duration, default=1, help="to time each runtime for; by default 1")
    add("--trace", type=Path, metavar="FILE.json", help="write the profile as a Chrome trace")
    add(
        "--versus",
        type=_peers,
        action="extend",
        default=[],
        metavar="PEER,...",
        help=f"compare results and speed with: {', '.join(PEERS)}",
    )
    add(
        "--tolerance",
        type=float,
        default=1e-4,
        help="exit with 1 if a peer differs by more than this share of the largest output",
    )
    return parser


def shape(text: str) -> tuple[str, list[int]]:
    name, _, given = text.rpartition("=")
    sizes = [int(size) for size in given.split("x")]
    if not name or min(sizes) < 0:
        raise ValueError(text)
    return name, sizes


def duration(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def _peers(text: str) -> list[str]:
    if not set(text.split(",")) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"the peers are {', '.join(PEERS)}, got {text}")
    return text.split(",")


def _report(options: argparse.Namespace) -> int:
    runtime = kr.Runtime(threads=options.threads)
    start = time.perf_counter()
    model = load(options.model, runtime, effort=options.effort)
    loaded = time.perf_counter()
    inputs = kr.sample_inputs(model.inputs, dict(options.shape))
    sampled = time.perf_counter()
    plans = model.plans(inputs)
    called = time.perf_counter()

    profiles = [model.profile(inputs) for _ in range(PROFILED_RUNS)]
    profile = min(profiles, key=lambda each: sum(each.seconds))
    print(profile)
    if options.trace:
        options.trace.write_text(profile.chrome_trace(), encoding="utf-8")
    for kind, arrays in (("input", inputs), ("output", model(inputs))):
        for name, array in arrays.items():
            print(f"{kind:<7} {name} {array.dtype} {list(array.shape)}")
    workspace = max((plan.workspace_bytes for plan in plans), default=0)
    print(
        f"\nLoaded in {loaded - start:.2f} s. The first call took {called - sampled:.2f} s, "
        f"with {runtime.threads} threads and {workspace / 2**20:.1f} MiB of workspace.\n"
    )
    peers = {name: PEERS[name](options.model, runtime.threads) for name in options.versus}
    return 0 if _compare(model, peers, inputs, options.seconds) <= options.tolerance else 1


def _compare(
    model: Model, peers: dict[str, Run], inputs: dict[str, Array], seconds: float
) -> float:
    """Prints the times, and returns the largest difference from a peer."""
    differences = {name: difference(model(inputs), run(inputs)) for name, run in peers.items()}
    sides = [partial(model, inputs), *(partial(run, inputs) for run in peers.values())]
    ours, *others = timed_turns(sides, seconds)
    print(f"{'keirin':<12} {median(ours) * 1e3:9.3f} ms")
    for (name, error), theirs in zip(differences.items(), others):
        print(
            f"{name:<12} {median(theirs) * 1e3:9.3f} ms   Keirin is {ratio_of(theirs, ours):.2f}x"
            f" as fast, and differs by {error:.1e} of the largest output"
        )
    return max(differences.values(), default=0)


if __name__ == "__main__":
    sys.exit(main())
