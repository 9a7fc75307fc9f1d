"""Tells whether a file is still as it was read, mostly without reading it again."""

from __future__ import annotations

import time
import zlib
from dataclasses import dataclass
from pathlib import Path

# A file system's clock may tick this seldom, so two writes within it can leave the same times.
TICK_NANOSECONDS = 2 * 10**9
BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Stamp:
    """Any write moves a file's time of change, which no program can set back."""

    path: Path
    status: tuple[int, ...] | None  # None if the file changed while it was being read.
    checksum: int | None = None  # Only of a file whose clock may not have ticked since its change.

    @staticmethod
    def of(path: Path, read_since: int) -> Stamp:
        """For a file that has been read since that `time.time_ns`."""
        try:
            status = _status_of(path)
            changed = status[-1]
            if read_since < changed <= time.time_ns():
                return Stamp(path, None)
            is_recent = changed > read_since - TICK_NANOSECONDS
            return Stamp(path, status, _checksum_of(path) if is_recent else None)
        except OSError:
            return Stamp(path, None)

    def holds(self) -> bool:
        try:
            if _status_of(self.path) != self.status:
                return False
            return self.checksum is None or self.checksum == _checksum_of(self.path)
        except OSError:
            return False


def _status_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _checksum_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
