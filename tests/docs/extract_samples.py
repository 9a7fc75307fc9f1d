"""Write the `cpp` blocks of some pages as one program: extract_samples.py OUTPUT PAGE...

A page's blocks become one function. They may use the variables of samples.hpp, which are those of
the README's sample.
"""

import json
import re
import sys
from pathlib import Path

BLOCK = re.compile(r"^```cpp\n(.*?)^```", re.DOTALL | re.MULTILINE)
INCLUDE = re.compile(r"^#include .*", re.MULTILINE)


def main():
    includes = ['#include "tests/docs/samples.hpp"']
    calls = []
    for page in map(Path, sys.argv[2:]):
        text = page.read_text("utf-8")
        name = json.dumps(page.name)
        body = ""
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start(1)) + 1
            includes += INCLUDE.findall(block[1])
            body += f"#line {line} {name}\n{INCLUDE.sub('', block[1])}"
        if body:
            calls.append(
                f"struct : Sample {{ void run() {{\n{body}}} }} page; check({name}, page);"
            )
    program = "\n".join([*includes, "int main() {", *(f"{{ {call} }}" for call in calls), "}\n"])
    Path(sys.argv[1]).write_text(program, "utf-8")


if __name__ == "__main__":
    main()
