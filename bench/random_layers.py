"""A suite of layers drawn at random, which no kernel can have been tuned for."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import TypeVar

from figures import is_slow
from suites import Problem, Program, Suite, Timings

Choice = TypeVar("Choice")

NAME = "random"
# About the range of a network's layers, in multiply-adds and in elements of the input.
WORK = (1e6, 1e9)
ELEMENTS = (1e3, 3e6)
# A slow problem is timed again for this many times as long, and that timing counts.
RETIMING = 4


@dataclass(frozen=True)
class Layer:
    """A line of a batch file, and how large its problem is."""

    line: str
    elements: int
    work: float = WORK[0]

    @property
    def is_plausible(self) -> bool:
        return WORK[0] <= self.work <= WORK[1] and ELEMENTS[0] <= self.elements <= ELEMENTS[1]


def choose(random: Random, weights: dict[Choice, int]) -> Choice:
    return random.choices(list(weights), list(weights.values()))[0]


def size(random: Random, least: int, most: int) -> int:
    """Draw a size whose logarithm is uniform."""
    return round(least * math.pow(most / least, random.random()))


def image(
    random: Random, taps: Sequence[int], stride: int, dilation: int = 1
) -> tuple[str, int, int]:
    """Return the descriptor of a batch of images under a window, and its pixels in and out."""
    batch = choose(random, {1: 14, 2: 2, 3: 1, 5: 1})
    side = size(random, *{1: (30, 3000), 2: (6, 230), 3: (5, 50)}[len(taps)])
    text, inputs, outputs = f"mb{batch}", batch, batch
    for axis, count in zip("dhw"[-len(taps) :], taps):
        extent = max(count, round(side * random.uniform(0.8, 1.25)))
        padding = (count - 1) // 2 * dilation
        output = (extent + 2 * padding - (count - 1) * dilation - 1) // stride + 1
        fields = {"i": extent, "o": output, "k": count, "s": stride, "p": padding}
        fields |= {"d": dilation - 1} if dilation > 1 else {}
        text += "_" + "".join(f"{key}{axis}{value}" for key, value in fields.items())
        inputs, outputs = inputs * extent, outputs * output
    return text, inputs, outputs


def convolution(random: Random) -> Layer:
    windows: dict[tuple[int, ...], int] = {(1, 1): 30, (3, 3): 40, (5, 5): 9, (7, 7): 5, (2, 2): 2}
    taps = choose(random, windows | {(1, 7): 2, (7, 1): 2, (3,): 3, (9,): 2, (3, 3, 3): 5})
    stride = choose(random, {1: 3, 2: 1})
    dilation = 2 if stride == 1 and max(taps) == 3 and random.random() < 0.1 else 1
    groups, inputs, outputs = 1, size(random, 3, 1500), size(random, 8, 1500)
    kind = choose(random, {"dense": 15, "depthwise": 8 if max(taps) > 1 else 0, "grouped": 1})
    if kind == "depthwise":
        groups, inputs, outputs = size(random, 8, 1200), 1, 1
    elif kind == "grouped":
        groups, inputs, outputs = size(random, 2, 32), size(random, 3, 60), size(random, 3, 60)
    text, pixels_in, pixels_out = image(random, taps, stride, dilation)
    work = groups * inputs * outputs * math.prod(taps) * pixels_out
    channels = f"g{groups}ic{groups * inputs}oc{groups * outputs}"
    return Layer(channels + text, groups * inputs * pixels_in, work)


def pool(random: Random) -> Layer:
    algorithm = choose(random, {"max": 2, "avg_np": 1, "avg_p": 1})
    taps, stride = random.choice([(2, 2), (3, 2), (3, 2), (3, 1), (5, 1), (5, 3)])
    rank = choose(random, {1: 1, 2: 12, 3: 1})
    channels = size(random, 8, 1500)
    text, pixels, _ = image(random, [taps] * rank, stride)
    return Layer(f"--alg={algorithm} ic{channels}{text}", channels * pixels)


def matmul(random: Random) -> Layer:
    if random.random() < 0.25:
        batch, rows, depth, columns = size(random, 2, 40), *(size(random, 8, 400) for _ in "mkn")
        line = f"--stag=abc --wtag=abc --dtag=abc {batch}x{rows}x{depth}:{batch}x{depth}x{columns}"
    else:
        batch, rows, depth, columns = (
            1,
            size(random, 1, 2000),
            *(size(random, 16, 5000) for _ in "kn"),
        )
        line = f"--stag=ab --wtag=any --dtag=ab {rows}x{depth}:{depth}x{columns}"
    return Layer(line, batch * rows * depth, batch * rows * depth * columns)


# The options of `keirin bench`, what draws a layer for them, and how many.
KINDS: tuple[tuple[str, Callable[[Random], Layer], int], ...] = (
    ("--conv --dir=FWD_I --alg=auto --stag=axb --dtag=axb", convolution, 180),
    ("--pool --dir=FWD_I --tag=axb", pool, 45),
    ("--matmul", matmul, 75),
)


def random_lines(seed: int) -> dict[str, list[str]]:
    """Return the lines of a batch file for each set of options."""
    random = Random(seed)
    lines: dict[str, list[str]] = {options: [] for options, _, _ in KINDS}
    for options, draw, count in KINDS:
        while len(lines[options]) < count:
            if (layer := draw(random)).is_plausible:
                lines[options].append(layer.line)
    return lines


def time_lines(program: Program, options: str, lines: list[str]) -> list[Problem]:
    with tempfile.TemporaryDirectory() as folder:
        batch = Path(folder, NAME)
        batch.write_text("\n".join(lines), "utf-8")
        return program.time(Suite(NAME, tuple(options.split()), batch)).problems


def time_all(program: Program, seed: int) -> Timings:
    """Time the layers of a seed. The slowest of so many is slow by chance, so those go again."""
    patient = replace(program, milliseconds=RETIMING * program.milliseconds)
    problems: list[Problem] = []
    for options, lines in random_lines(seed).items():
        timed = dict(zip(lines, time_lines(program, options, lines)))
        if slow := [line for line, problem in timed.items() if is_slow(problem)]:
            timed |= zip(slow, time_lines(patient, options, slow))
        problems += timed.values()
    return Timings(Suite(NAME, (), Path()), problems)
