"""One simulated time for every process, kept in a file, and the manager's own clock, which may be wrong."""

import fcntl
import os
import struct
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 1, 5, 14, tzinfo=UTC)
LAYOUT = struct.Struct("dd")  # seconds since START, and how far the manager's clock is ahead


class TrueClock:
    """Moves only when told to, or when someone sleeps."""

    def __init__(self, path):
        Path(path).touch()
        self._file, self._lock = open(path, "r+b", buffering=0), threading.Lock()  # noqa: SIM115

    def _read(self):
        return LAYOUT.unpack(os.pread(self._file.fileno(), LAYOUT.size, 0) or bytes(LAYOUT.size))

    def move(self, seconds=0, ahead=0):
        with self._lock:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            elapsed, offset = self._read()
            os.pwrite(self._file.fileno(), LAYOUT.pack(elapsed + seconds, offset + ahead), 0)
            fcntl.flock(self._file, fcntl.LOCK_UN)

    @property
    def ahead(self):
        return timedelta(seconds=self._read()[1])

    def now(self):
        return START + timedelta(seconds=self._read()[0])

    def sleep(self, seconds):
        self.move(seconds)

    def close(self):
        self._file.close()


class HostClock(TrueClock):
    def now(self):
        return START + timedelta(seconds=sum(self._read()))
