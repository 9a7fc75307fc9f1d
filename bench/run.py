"""Time suites beside oneDNN, and write this CPU's section of docs/performance.md."""

from __future__ import annotations

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import random_layers
from figures import Row, peaks_of, ratios_of, row_of
from page import PAGE, peaks_text, table_of, title_of, write_chart, write_section
from suites import BenchError, Machine, Program, Timings, read_suites

ROOT = Path(__file__).resolve().parent.parent
OWN_SUITES = ROOT / "bench" / "suites.tsv"


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    """Return this script's options, and the arguments that are for `keirin bench`."""
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Any other argument, such as --threads=1, goes to each `keirin bench`. "
        "Only a whole run of the project's own suites writes the page.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--only", metavar="REGEX", default="", help="run the suites whose names match")
    add("--ms", type=int, default=100, help="time to spend on a problem (%(default)s)")
    add(
        "--suites",
        metavar="FILE",
        type=Path,
        default=OWN_SUITES,
        help="run these suites",
    )
    add("--seed", type=int, default=0, help="of the random layers (%(default)s)")
    add("--no-write", action="store_true", help="only print the table")
    add("--bin", type=Path, default=ROOT / "build" / "bin", help="the programs' folder")
    return parser.parse_known_args()


def probe_peaks(folder: Path, machine: Machine) -> list[str]:
    """Return the lines that `keirin_peaks` prints."""
    command = [str(folder / "keirin_peaks"), str(machine.threads)]
    return subprocess.check_output(command, text=True).splitlines()


def time_suites(suites: Mapping[str, Callable[[], Timings]]) -> list[Timings]:
    """Time each suite, and report the ones that fail without stopping."""
    results = []
    for number, (name, time) in enumerate(suites.items(), start=1):
        print(f"[{number}/{len(suites)}] {name}: ", end="", file=sys.stderr, flush=True)
        try:
            results.append(time())
        except BenchError as error:
            print(error, file=sys.stderr)
            continue
        ratios = ratios_of(results[-1].problems)
        print(f"{ratios.weighted:.2f}x" if ratios else "no peer", file=sys.stderr)
    return results


def write_page(machine: Machine, rows: list[Row], report: str) -> None:
    """Write the chart, and put it and the report in this CPU's section."""
    bars = [
        (row.name + " (against our f32)" * row.against_f32, row.ratios.weighted)
        for row in rows
        if row.ratios
    ]
    chart = write_chart(title_of(machine), "oneDNN", bars)
    command = shlex.join(["python3", "bench/run.py", *sys.argv[1:]])
    write_section(title_of(machine), f"{chart}\n\n- Command: `{command}`\n{report}")
    print(f"\nWrote {PAGE} and its chart")


def main() -> None:
    """Measure, print the table, and write the page."""
    options, others = parse_arguments()
    program = Program(options.bin / "keirin", options.ms, tuple(others))
    listed = {suite.name: partial(program.time, suite) for suite in read_suites(options.suites)}
    if is_own := options.suites.resolve() == OWN_SUITES:
        listed[random_layers.NAME] = partial(random_layers.time_all, program, options.seed)
    suites = {name: time for name, time in listed.items() if re.search(options.only, name)}
    if not suites:
        raise BenchError(f'no suite of {options.suites} matches "{options.only}"')
    machine = program.machine()

    # Noise comes and goes over minutes, so the peaks get a chance at each end.
    probes = probe_peaks(options.bin, machine)
    results = time_suites(suites)
    peaks = peaks_of(probes + probe_peaks(options.bin, machine), results)

    rows = [row_of(timings, peaks, machine) for timings in results]
    report = f"{peaks_text(peaks, machine)}\n\n{table_of(rows)}"
    print(f"{title_of(machine)}\n\n{report}")
    if failed := len(suites) - len(results):
        raise BenchError(f"{failed} of {len(suites)} suites failed, so nothing is written")
    if is_own and len(suites) == len(listed) and not options.no_write:
        write_page(machine, rows, report)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, re.error, subprocess.CalledProcessError) as failure:
        sys.exit(f"bench: {failure}")
