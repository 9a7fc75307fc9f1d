"""Suites of problems, and their timing by `keirin bench`."""

from __future__ import annotations

import csv
import json
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

PEER = "onednn"
SUITE_COLUMNS = ("suite", "options", "batch")
FAILURE = re.compile(r"^\d+:(?:FAILED|UNIMPLEMENTED|INVALID).*", re.MULTILINE)


class BenchError(Exception):
    """A mistake in a file of the benchmark, or a suite that did not run."""


@dataclass(frozen=True)
class Suite:
    """A batch file, and the options to run it with."""

    name: str
    options: tuple[str, ...]
    batch: Path
    target: float | None = None

    @property
    def types(self) -> str:
        """The operands' types, as --dt gives them."""
        given = [option for option in self.options if option.startswith("--dt=")]
        return given[-1].removeprefix("--dt=") if given else "f32"

    @property
    def source_type(self) -> str:
        """The type of the first operand, which decides the arithmetic."""
        return self.types.split(":")[0]

    def in_types(self, *types: str) -> Suite:
        """Return the suite that runs each problem in each of these types, in turn."""
        return replace(self, options=(*self.options, "--dt=" + ",".join(types)))


@dataclass(frozen=True)
class Side:
    """A plan's principal candidate and fastest run."""

    tag: str
    seconds: float

    @property
    def is_direct(self) -> bool:
        """Whether it does all the operations that its problem counts."""
        return "wino" not in self.tag


@dataclass(frozen=True)
class Problem:
    """A timed problem. `weight` is how often it occurs in its model."""

    name: str
    weight: int
    operations: float
    bytes: float
    ours: Side
    peer: Side | None = None


@dataclass(frozen=True)
class Timings:
    """A timed suite. If `against_f32`, each problem's peer is our own f32 plan."""

    suite: Suite
    problems: list[Problem]
    against_f32: bool = False


@dataclass(frozen=True)
class Machine:
    """What the suites run on."""

    model: str
    instruction_set: str
    threads: int


def read_suites(path: Path) -> list[Suite]:
    """Read a tab-separated file of suites. Batch files are relative to it."""
    suites: list[Suite] = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        for row in rows:
            try:
                suite = suite_of(row, path.parent)
                if any(suite.name == earlier.name for earlier in suites):
                    raise ValueError(f'the name "{suite.name}" is taken')
                suites.append(suite)
            except ValueError as error:
                raise BenchError(f"{path}:{rows.line_num}: {error}") from error
    return suites


def suite_of(row: dict[str, str], folder: Path) -> Suite:
    """Make a suite from a row of its file."""
    for column in SUITE_COLUMNS:
        if not row.get(column):
            raise ValueError(f'the column "{column}" is missing or empty')
    options = tuple(shlex.split(row["options"]))
    target = float(row["target"]) if row.get("target") else None
    return Suite(row["suite"], options, folder / row["batch"], target)


def side_of(side: dict[str, Any] | None) -> Side | None:
    """Read `ours` or `peer` of the program's report."""
    if side is None or "min_ms" not in side:
        return None
    return Side(side["tag"], side["min_ms"] / 1e3)


def problem_of(entry: dict[str, Any]) -> Problem:
    """Read a problem of the program's report."""
    ours = side_of(entry["ours"])
    if ours is None:
        raise BenchError(f"not timed ({entry['reason']}): {entry['reproducer']}")
    name = entry["name"].split("*")[0] or entry["reproducer"].split()[-1]
    work = entry["operations"], entry["bytes"]
    return Problem(name, entry["weight"], *work, ours, side_of(entry.get("peer")))


@dataclass(frozen=True)
class Program:
    """The `keirin` program, and the arguments that each of its runs gets."""

    path: Path
    milliseconds: int  # To spend on timing a problem.
    arguments: tuple[str, ...] = ()

    def report(self, *arguments: str) -> Any:
        """Run `keirin bench` and return its JSON report. No problem may fail."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "report.json")
            command = [str(self.path), "bench", f"--json={file}", *arguments]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode == 0:
                return json.loads(file.read_text("utf-8"))
        failures = FAILURE.findall(done.stdout)
        status = f"exit status {done.returncode} from {shlex.join(command)}"
        raise BenchError("\n".join([status, *failures, done.stderr]).strip())

    def entries(self, suite: Suite, *arguments: str) -> list[dict[str, Any]]:
        """Return the report's entry for each problem of a suite."""
        budget = f"--max-ms-per-prb={self.milliseconds}"
        options = *suite.options, budget, *self.arguments, *arguments
        entries = self.report(*options, f"--batch={suite.batch}")["problems"]
        if not entries:
            raise BenchError(f"{suite.batch} gives no problem")
        return list(entries)

    def machine(self) -> Machine:
        """Describe the machine. This fails if the peer cannot be loaded."""
        listing = "--eltwise", "--mode=L", f"--plugin={PEER}", *self.arguments, "1"
        report = self.report(*listing)
        return Machine(report["device"], report["instruction_set"], report["threads"])

    def time(self, suite: Suite) -> Timings:
        """Check and time a suite beside the peer, or else beside our own f32."""
        entries = self.entries(suite, "--mode=P", f"--versus={PEER}")
        problems = [problem_of(entry) for entry in entries]
        peer_ran = any(problem.peer for problem in problems)
        if peer_ran or suite.source_type not in ("bf16", "f16"):
            return Timings(suite, problems)
        # The twins run next to each other, so that they meet the same noise.
        twins = suite.in_types(suite.types, "f32")
        timed = [problem_of(entry) for entry in self.entries(twins, "--mode=P")]
        pairs = zip(timed[::2], timed[1::2])
        problems = [replace(narrow, peer=wide.ours) for narrow, wide in pairs]
        return Timings(suite, problems, against_f32=True)
