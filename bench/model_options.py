"""The command line and the machine of the benchmarks that run models."""

from __future__ import annotations

import argparse
from pathlib import Path

import keirin as kr
from suites import Machine


def parse_options(
    description: str | None, seconds: float, takes_folder: bool = True
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    if takes_folder:
        add("folder", type=Path, help="where bench/export_models.py wrote the models")
    add("--only", metavar="REGEX", default="", help="time only these, and do not write the page")
    add("--seconds", type=float, default=seconds, help="to time each side for (%(default)s)")
    add("--threads", type=int, default=0, help="by default one for each core")
    return parser.parse_args()


def machine_of(runtime: kr.Runtime) -> Machine:
    return Machine(runtime.device.model, runtime.device.instruction_set, runtime.threads)
