"""The table, and a machine's section of the performance page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from chart import chart_of
from figures import Peaks, Row
from suites import BenchError, Machine

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
BEGIN = "<!-- `make bench` writes from here, one section for each CPU -->"
END = "<!-- `make bench` writes up to here -->"
HEADINGS = (
    "Suite",
    "Our time (ms)",
    "Ratio",
    "Geometric mean",
    "Worst problem",
    "Share of the peak",
    "Target",
    "Notes",
)
# One size each for the inner caches, the last cache and memory.
SHOWN_MEBIBYTES = (0.25, 8, 1024)


def title_of(machine: Machine) -> str:
    """Name a CPU. Virtual machines give one model name to several generations."""
    return f"{machine.model}, {machine.instruction_set}"


def write_chart(title: str, peer: str, bars: Sequence[tuple[str, float]]) -> str:
    """Write a section's chart beside the page, and return the Markdown that shows it."""
    name = "-".join(["performance", *re.findall(r"[a-z0-9]+", title.lower())]) + ".svg"
    PAGE.with_name(name).write_text(chart_of(title, peer, bars), "utf-8")
    return f"![The ratios to {peer}]({name})"


def escape(text: str) -> str:
    """Keep Markdown from reading anything into a text."""
    return re.sub(r"[\\`*|<>&\[\]]|\b_|_\b", r"\\\g<0>", text)


def ratio_text(ratio: float) -> str:
    """Put a loss in bold."""
    return f"**{ratio:.2f}x**" if ratio < 1 else f"{ratio:.2f}x"


def cells_of(row: Row) -> list[str]:
    """Return a suite's cell under each heading."""
    compared = ["", "", ""]
    if ratios := row.ratios:
        figures = ratios.weighted, ratios.geometric_mean, ratios.worst
        compared = [ratio_text(figure) for figure in figures]
        compared[-1] += " " + escape(ratios.worst_name)
    return [
        escape(row.name),
        f"{1e3 * row.seconds:.2f}",
        *compared,
        f"{row.share:.0%} of {row.binding_peak}",
        row.verdict,
        escape("; ".join(row.notes)),
    ]


def table_of(rows: list[Row]) -> str:
    """Return the table of suites."""
    return markdown_table(HEADINGS, map(cells_of, rows))


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return an aligned Markdown table, without the columns that are empty."""
    columns = []
    for heading, *cells in zip(headings, *rows):
        if any(cells):
            width = max(map(len, [heading, *cells]))
            columns.append([cell.ljust(width) for cell in [heading, "-" * width, *cells]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns))


def peaks_text(peaks: Peaks, machine: Machine) -> str:
    """Describe the machine's limits."""
    arithmetic = ", ".join(
        f"{rate / 1e9:.0f} in {source}" for source, rate in peaks.arithmetic.items()
    )
    reading = ", ".join(
        f"{peaks.bandwidth(size * 2**20) / 1e9:.0f} from {size:g} MiB" for size in SHOWN_MEBIBYTES
    )
    return (
        f"- Threads: {machine.threads}\n"
        f"- Arithmetic peak, in Gop/s: {arithmetic}\n"
        f"- Read bandwidth, in GB/s: {reading}"
    )


def with_section(page: str, title: str, body: str) -> str:
    """Replace or add the section with this title between the markers."""
    head, _, rest = page.partition(BEGIN)
    inside, found, tail = rest.partition(END)
    if not found:
        raise BenchError(f"the page needs the line {BEGIN} and, after it, {END}")
    _, *parts = re.split(r"^## (.*)$", inside, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2])) | {escape(title): body}
    texts = [f"## {name}\n\n{text.strip()}" for name, text in sorted(sections.items())]
    return "\n\n".join([head + BEGIN, *texts, END + tail])


def write_section(title: str, body: str) -> None:
    """Replace or add a section of the page."""
    PAGE.write_text(with_section(PAGE.read_text("utf-8"), title, body), "utf-8")


def publish(machine: Machine, subject: str, table: str, write: bool) -> None:
    """Print a table, and with `write` make it this CPU's section on the subject."""
    report = f"- Threads: {machine.threads}\n\n{table}"
    print(report)
    if write:
        write_section(f"{title_of(machine)}: {subject}", report)
