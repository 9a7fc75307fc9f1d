"""Check that each folder includes only from the layers before it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ("core", "graph", "rewrite", "lower", "select", "check", "tune", "plan", "model")
FOLDERS = ("include", "src", "engines", "frontends", "cli", "python", "examples")
SUFFIXES = {".cpp", ".hpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def allowed_prefixes(path: Path) -> tuple[str, ...]:
    """Return the folders that a file may include from, besides the public headers."""
    top, folder = path.parts[:2]
    if top == "include":
        return ()
    if top == "src":
        return tuple(f"src/{layer}/" for layer in LAYERS[: LAYERS.index(folder) + 1])
    if folder == "onnxruntime":  # It is built on the importer.
        return ("frontends/onnx/", "frontends/onnxruntime/")
    if top in ("engines", "frontends") and len(path.parts) > 2:
        return (f"{top}/{folder}/",)
    return (f"{top}/",)


def is_allowed(path: Path, bracket: str, header: str) -> bool:
    """Tell whether a file may include a header."""
    if ".." in header:
        return False
    if bracket == '"' or header.split("/")[0] in FOLDERS:
        return header.startswith(allowed_prefixes(path))
    is_standard = re.fullmatch(r"\w+", header) is not None
    return path.parts[0] != "include" or is_standard or header.startswith("keirin/")


def violations(root: Path) -> Iterator[str]:
    """Yield a message for each include that breaks a rule."""
    for folder in FOLDERS:
        for file in sorted((root / folder).rglob("*")):
            if file.suffix not in SUFFIXES:
                continue
            path = file.relative_to(root)
            for number, line in enumerate(file.read_text("utf-8").splitlines(), start=1):
                match = INCLUDE.match(line)
                if match and not is_allowed(path, match[1], match[2]):
                    yield f"{path}:{number}: must not include {match[2]}"


if __name__ == "__main__":
    found = list(violations(Path(__file__).resolve().parent.parent))
    sys.exit("\n".join(found) if found else 0)
