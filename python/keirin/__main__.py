"""The `keirin` command, which hands the process over to the program that the package holds."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    """Run the program with this process's arguments."""
    # Python ignores the signal, and the program would inherit that and outlive its reader.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = Path(__file__).parent / "bin" / "keirin"
    os.execv(program, ["keirin", *sys.argv[1:]])


if __name__ == "__main__":
    main()
