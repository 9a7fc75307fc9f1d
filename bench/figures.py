"""From timings and the machine's peaks to the figures of each suite."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from suites import Machine, Problem, Timings

# A suite this near the peak meets its target, whatever the ratio.
SHARE_AT_THE_LIMIT = 0.92
# The most that is asked against our own f32, or of exact sums against saturating ones.
UNEQUAL_TARGET = 0.85
# A single problem below this ratio is slower than noise would make it.
SLOW = 0.85


@dataclass(frozen=True)
class Peaks:
    """Operations a second for each source type, and bytes read for each buffer size."""

    arithmetic: dict[str, float]
    reading: dict[int, float]

    def bandwidth(self, size: float) -> float:
        """Return the best rate of the largest buffer within `size`, or any larger."""
        smaller = (buffer for buffer in self.reading if buffer <= size)
        nearest = max(smaller, default=0)
        return max(rate for buffer, rate in self.reading.items() if buffer >= nearest)


def direct_rates(timings: Timings) -> Iterator[tuple[str, float]]:
    """Yield each side's source type and operations a second, or 0 for Winograd."""
    ours = timings.suite.source_type
    theirs = "f32" if timings.against_f32 else ours
    for problem in timings.problems:
        for source, side in (ours, problem.ours), (theirs, problem.peer):
            if side:
                yield source, problem.operations / side.seconds if side.is_direct else 0


def peaks_of(probes: Iterable[str], results: Iterable[Timings]) -> Peaks:
    """Take the best of what `keirin_peaks` printed and of all direct kernels."""
    flops = 0.0
    reading: dict[int, float] = {}
    for name, *size, rate in (line.split() for line in probes):
        if name == "flops":
            flops = max(flops, float(rate))
        else:
            reading[int(size[0])] = max(reading.get(int(size[0]), 0), float(rate))

    shown = {"f32": flops}
    for timings in results:
        for source, speed in direct_rates(timings):
            shown[source] = max(shown.get(source, 0), speed)
    # Any narrower type can be computed in f32.
    return Peaks({source: max(best, shown["f32"]) for source, best in shown.items()}, reading)


@dataclass(frozen=True)
class Ratios:
    """The peer's time over ours."""

    weighted: float
    geometric_mean: float
    worst: float
    worst_name: str


def ratios_of(problems: list[Problem]) -> Ratios | None:
    """Compare the problems that the peer ran, if there are any."""
    timed = [(problem, problem.peer.seconds) for problem in problems if problem.peer]
    if not timed:
        return None
    theirs = sum(problem.weight * seconds for problem, seconds in timed)
    ours = sum(problem.weight * problem.ours.seconds for problem, _ in timed)
    each = [(seconds / problem.ours.seconds, problem.name) for problem, seconds in timed]
    return Ratios(theirs / ours, geometric_mean(ratio for ratio, _ in each), *min(each))


def is_slow(problem: Problem) -> bool:
    return problem.peer is not None and problem.peer.seconds < SLOW * problem.ours.seconds


def least_seconds(timings: Timings, peaks: Peaks) -> dict[str, float]:
    """Return a suite's time at the peaks, split by the peak that binds each problem."""
    totals = {"arithmetic": 0.0, "bandwidth": 0.0}
    for problem in timings.problems:
        seconds, peak = max(
            (
                problem.operations / peaks.arithmetic[timings.suite.source_type],
                "arithmetic",
            ),
            (problem.bytes / peaks.bandwidth(problem.bytes), "bandwidth"),
        )
        totals[peak] += problem.weight * seconds
    return totals


@dataclass(frozen=True)
class Row:
    """The figures of a suite."""

    name: str
    seconds: float
    ratios: Ratios | None
    share: float
    binding_peak: str
    against_f32: bool = False
    notes: tuple[str, ...] = ()
    verdict: str = ""


def peer_saturates(timings: Timings, machine: Machine) -> bool:
    """Tell whether the peer sums integer products in 16 bits, for want of VNNI."""
    return (
        timings.suite.source_type in ("u8", "s8")
        and machine.instruction_set in ("avx2", "avx512")
        and any(problem.operations for problem in timings.problems)
    )


def notes_of(timings: Timings, machine: Machine) -> tuple[str, ...]:
    """Return what a reader must know to take a suite's figures rightly."""
    count = len(timings.problems)
    peers = [problem.peer.tag for problem in timings.problems if problem.peer]
    references = sum("impl=ref" in tag for tag in peers)
    winograd = sum(not problem.ours.is_direct for problem in timings.problems)
    slow = sum(map(is_slow, timings.problems))
    source = timings.suite.source_type
    notes = {
        f"against our f32: oneDNN cannot run {source} here": timings.against_f32,
        "no peer": not peers,
        f"oneDNN ran {len(peers)} of {count}": 0 < len(peers) < count,
        f"oneDNN's reference code in {references} of {count}": references > 0,
        "oneDNN's sums saturate, ours are exact": peer_saturates(timings, machine),
        f"{slow} of {count} below {SLOW}x": slow > 1,
        f"Winograd in {winograd} of {count}": winograd > 0,
    }
    return tuple(note for note, applies in notes.items() if applies)


def verdict_of(timings: Timings, share: float, machine: Machine) -> str:
    """Say whether a suite meets its target, if it has one."""
    target = timings.suite.target
    if target is None:
        return ""
    if timings.against_f32 or peer_saturates(timings, machine):
        target = min(target, UNEQUAL_TARGET)
    ratios = ratios_of(timings.problems)
    if ratios and ratios.weighted >= target:
        return f"{target:g}x met"
    # Only the f32 peak is measured, and Winograd's own limit lies beyond it.
    limit_is_known = timings.suite.source_type == "f32" and all(
        problem.ours.is_direct for problem in timings.problems
    )
    at_the_limit = limit_is_known and share >= SHARE_AT_THE_LIMIT
    return f"{target:g}x " + ("at the limit" if at_the_limit else "missed")


def row_of(timings: Timings, peaks: Peaks, machine: Machine) -> Row:
    """Sum up a suite."""
    seconds = sum(problem.weight * problem.ours.seconds for problem in timings.problems)
    least = least_seconds(timings, peaks)
    share = sum(least.values()) / seconds
    return Row(
        name=timings.suite.name,
        seconds=seconds,
        ratios=ratios_of(timings.problems),
        share=share,
        binding_peak=max(least, key=least.__getitem__),
        against_f32=timings.against_f32,
        notes=notes_of(timings, machine),
        verdict=verdict_of(timings, share, machine),
    )
