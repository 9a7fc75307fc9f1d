"""Time `torch.compile` on Keirin beside Inductor and eager PyTorch, in inference and training."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import geometric_mean, median
from typing import Any
from unittest import mock

import keirin as kr
import torch
from keirin.onnx.measuring import ratio_of
from keirin.torch import backend, compiling
from keirin.torch.partition import Partition
from keirin.torch.program import program_of
from model_options import machine_of, parse_options
from page import markdown_table, publish, ratio_text
from pytorch_cases import INFERENCE, Case, main_output, training, training_step
from turns import turns_of

INFERENCE_HEADINGS = (
    "Inference",
    "Eager (ms)",
    "Inductor (ms)",
    "Keirin (ms)",
    "Ratio",
    "Frozen (ms)",
    "Ratio",
    "Our share of the first call (s)",
)
TRAINING_HEADINGS = ("Step", "Eager (ms)", "Inductor (ms)", "Keirin (ms)", "Ratio to the faster")
TRAINING_BATCH = 16
FEWEST_TURNS = 5
TOLERANCE = 1e-4

Times = Sequence[float]


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def times_of(sides: Sequence[Callable[[], object]], seconds: float) -> list[Times]:
    """Return each side's time in each turn. A turn is a fifth of a second, or one call."""

    def timer(side: Callable[[], object]) -> Callable[[], float]:
        calls = max(1, round(0.2 / min(seconds_of(side) for _ in range(2))))
        return lambda: median(seconds_of(side) for _ in range(calls))

    return [*zip(*turns_of([*map(timer, sides)], seconds, FEWEST_TURNS))]


def milliseconds(times: Times) -> str:
    return f"{1e3 * median(times):.1f}"


def our_share_of(first_call: Callable[[], object]) -> float:
    """Return the seconds of translating each graph and of running it for the first time."""
    spent = []

    def timed(function: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        spent.append(time.perf_counter() - start)
        return result

    with (
        mock.patch.object(compiling, "Partition", partial(timed, Partition)),
        mock.patch.object(
            compiling, "program_of", lambda *given: partial(timed, timed(program_of, *given))
        ),
    ):
        first_call()
    return sum(spent)


@torch.no_grad()  # type: ignore[untyped-decorator]
def time_inference(case: Case, seconds: float) -> tuple[list[str], list[float]]:
    """Return a row, and its two ratios."""
    model, inputs = case.model().eval(), case.inputs(1)
    versions = (
        model,
        torch.compile(case.model().eval(), options={"freezing": True}),
        torch.compile(model, backend=backend),
        torch.compile(model, backend=backend, options={"frozen": True}),
    )
    sides = [partial(version, **inputs) for version in versions]
    share = our_share_of(sides[2])
    with torch._inductor.config.patch(freezing=True):  # Dynamo reads it too.
        sides[1]()
    expected, *others = (main_output(side()) for side in sides)
    for output in others:
        if not (output - expected).abs().max() <= TOLERANCE * expected.abs().max():
            sys.exit(f"a compiled {case.name} differs from eager PyTorch")
    eager, inductor, *ours = times_of(sides, seconds)
    ratios = [ratio_of(inductor, times) for times in ours]
    row = [case.name, milliseconds(eager), milliseconds(inductor)]
    for times, ratio in zip(ours, ratios):
        row += [milliseconds(times), ratio_text(ratio)]
    return [*row, f"{share:.2f}"], ratios


def time_training(case: Case, seconds: float) -> list[str]:
    batch = (case.inputs(TRAINING_BATCH), torch.randint(2, (TRAINING_BATCH,)))
    models = case.model(), torch.compile(case.model()), torch.compile(case.model(), backend=backend)
    times = times_of([partial(training_step(model), *batch) for model in models], seconds)
    faster = min(times[:2], key=median)
    return [case.name, *map(milliseconds, times), ratio_text(ratio_of(faster, times[2]))]


def main() -> None:
    """Measure, print the tables, and write the page."""
    options = parse_options(__doc__, seconds=3, takes_folder=False)
    runtime = kr.Runtime(threads=options.threads, store="")
    torch.set_num_threads(runtime.threads)
    rows, ratios, steps = [], [], []
    for case in (*INFERENCE, *training(dropout=0.1)):
        if not re.search(options.only, case.name):
            continue
        torch.compiler.reset()
        if case in INFERENCE:
            row, pair = time_inference(case, options.seconds)
            rows.append(row)
            ratios.append(pair)
        else:
            steps.append(time_training(case, options.seconds))
    if ratios:
        default, frozen = (ratio_text(geometric_mean(each)) for each in zip(*ratios))
        rows.append(["Geometric mean", "", "", "", default, "", frozen, ""])
    tables = markdown_table(INFERENCE_HEADINGS, rows), markdown_table(TRAINING_HEADINGS, steps)
    machine = machine_of(runtime)
    publish(machine, "PyTorch", "\n\n".join(tables), write=not options.only)


if __name__ == "__main__":
    main()
